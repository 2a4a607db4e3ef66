package transfer

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"os"
	"sync/atomic"

	"github.com/maypok86/otter/v2"

	v1 "github.com/stowage-registry/stowage/gen/stowage/v1"
	"github.com/stowage-registry/stowage/internal/bounded"
)

const (
	// A smaller file costs a reply little, and a larger one is sent faster from its file.
	minHeldBytes, maxHeldBytes = 8<<10 + 1, 256 << 10
	// readsToHold keeps a scan of many files from paying for copies that nobody uses.
	readsToHold = 8
	entryBytes  = 512
	tallies     = 1 << 14
)

// Held keeps the small files that are read most, which then need neither be opened nor come over a
// socket. The backend still decides and counts each read, and says whether the copy is the file.
// A nil Held keeps nothing.
type Held struct {
	files bounded.Map[heldKey, *heldFile]
	seed  maphash.Seed
	// reads has, for the last file that was read in each place, the top of its key's hash and then a count.
	reads [tallies]atomic.Uint64
}

// heldKey has the repository, so that no tenant's reads are quicker for another's.
type heldKey struct{ repository, pkg, version, tag, digest, name string }

type heldFile struct {
	sha256  string
	content []byte
}

// NewHeld returns one that keeps about so many bytes.
func NewHeld(maxBytes int64) *Held {
	return &Held{seed: maphash.MakeSeed(), files: otter.Must(&otter.Options[heldKey, *heldFile]{
		MaximumWeight: uint64(maxBytes), Weigher: func(_ heldKey, file *heldFile) uint32 { return uint32(entryBytes + cap(file.content)) },
	})}
}

func keyOf(open *v1.OpenFileRequest) heldKey {
	file := open.GetFile()
	return heldKey{open.GetRepository(), file.GetPackage(), file.GetVersion(), file.GetTag(), file.GetDigest(), file.GetName()}
}

// offer names the copy in the request, if there is one. Its result may be nil.
func (h *Held) offer(open *v1.OpenFileRequest) (known *heldFile) {
	if h != nil && !open.GetMetadataOnly() {
		if known, _ = h.files.GetIfPresent(keyOf(open)); known != nil {
			open.HeldSha256 = known.sha256
		}
	}
	return known
}

// settle gives a reply the content that it has left to the offered copy, or learns from one that has its own.
func (h *Held) settle(open *v1.OpenFileRequest, opened *v1.OpenFileResponse, known *heldFile, local *os.File) {
	part, size := opened.GetRange(), opened.GetFile().GetSize()
	switch {
	case opened.GetDelivery() == v1.Delivery_DELIVERY_HELD && part != nil:
		opened.Content = known.content[part.GetOffset():][:part.GetLength()]
	case opened.GetDelivery() == v1.Delivery_DELIVERY_HELD:
		opened.Content = known.content
	case h == nil || part != nil || size < minHeldBytes || size > maxHeldBytes || local == nil && opened.GetContent() == nil:
	case h.isReadOften(keyOf(open)):
		if file := checkedCopy(opened, local); file != nil {
			h.files.Set(keyOf(open), file)
		}
	}
}

// isReadOften counts a read, and starts anew once it says yes. It may miss one of two at the same time.
func (h *Held) isReadOften(key heldKey) bool {
	hash := maphash.Comparable(h.seed, key)
	tally, start := &h.reads[hash%tallies], hash-hash%readsToHold
	count := tally.Load() - start
	if count >= readsToHold {
		count = 0 // That was another file's.
	}
	tally.Store(start + (count+1)%readsToHold)
	return count+1 == readsToHold
}

// checkedCopy is nil unless the bytes are right, since a copy would outlast their repair.
func checkedCopy(opened *v1.OpenFileResponse, local *os.File) *heldFile {
	file := &heldFile{sha256: opened.GetFile().GetChecksums().GetSha256(), content: opened.GetContent()}
	if local != nil {
		file.content = make([]byte, opened.GetFile().GetSize())
		_, _ = local.ReadAt(file.content, 0) // The hash tells.
	}
	if sum := sha256.Sum256(file.content); hex.EncodeToString(sum[:]) != file.sha256 {
		return nil
	}
	return file
}
