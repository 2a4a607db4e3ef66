package rendered

import (
	"bytes"
	"io"
	"net"
	"slices"

	"github.com/stowage-registry/stowage/shims/web"
)

const blockBytes = 256 << 10

// blocks holds bytes in pieces. One growing slice would need thrice their size.
type blocks struct {
	memory *web.Share
	pieces [][]byte
	size   int
}

func (b *blocks) Write(p []byte) (int, error) {
	if err := b.memory.Grow(len(p)); err != nil {
		return 0, err
	}
	for rest := p; len(rest) > 0; {
		if b.size%blockBytes == 0 {
			b.pieces = append(b.pieces, make([]byte, 0, min(b.size, blockBytes)))
		}
		last := &b.pieces[len(b.pieces)-1]
		n := min(len(rest), blockBytes-len(*last))
		*last, rest, b.size = append(*last, rest[:n]...), rest[n:], b.size+n
	}
	return len(p), nil
}

// trimmed gives up the share, and the room left in the last piece.
func (b *blocks) trimmed() *blocks {
	last := &b.pieces[len(b.pieces)-1]
	*last, b.memory = bytes.Clone(*last), nil
	return b
}

func (b *blocks) reader() io.Reader { return new(net.Buffers(slices.Clone(b.pieces))) }
