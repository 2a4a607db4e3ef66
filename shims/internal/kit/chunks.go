package kit

import (
	"bytes"
	"io"
	"net"
	"slices"

	"github.com/stowage-registry/stowage/shims/web"
)

const chunkBytes = 256 << 10

// chunks holds bytes in pieces. One growing slice would need thrice their size.
type chunks struct {
	memory *web.Share
	pieces [][]byte
	size   int
}

func (b *chunks) Write(p []byte) (int, error) {
	if err := b.memory.Grow(len(p)); err != nil {
		return 0, err
	}
	for rest := p; len(rest) > 0; {
		if b.size%chunkBytes == 0 {
			b.pieces = append(b.pieces, make([]byte, 0, min(b.size, chunkBytes)))
		}
		last := &b.pieces[len(b.pieces)-1]
		n := min(len(rest), chunkBytes-len(*last))
		*last, rest, b.size = append(*last, rest[:n]...), rest[n:], b.size+n
	}
	return len(p), nil
}

// trimmed gives up the share, and the room left in the last piece.
func (b *chunks) trimmed() *chunks {
	last := &b.pieces[len(b.pieces)-1]
	*last, b.memory = bytes.Clone(*last), nil
	return b
}

func (b *chunks) reader() io.Reader { return new(net.Buffers(slices.Clone(b.pieces))) }
