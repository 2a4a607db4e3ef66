package jsonstream

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"time"
)

// gatherTime is how long one Read may go on asking for more input.
const gatherTime = 5 * time.Millisecond

// Base64 starts to read a string as encoding/json reads a []byte. The caller
// must read the result to its end before it goes on with the document.
func (r *Reader) Base64() (io.Reader, error) {
	if _, err := r.expect(`"`, "a string of base64"); err != nil {
		return nil, err
	}
	return &base64Reader{Reader: r}, nil
}

type base64Reader struct {
	*Reader
	// encoded holds unescaped characters that are not yet decoded.
	encoded []byte
	// decoded holds bytes that are not yet read, within spare.
	decoded, spare []byte
	padded, closed bool
}

// Read goes on while whole buffers of input come without a wait. So a fast sender's bytes are
// passed on in few parts, and a slow one's as they come, even in the whole records of TLS.
func (b *base64Reader) Read(p []byte) (n int, _ error) {
	for began, flowing := time.Now(), false; ; {
		copied := copy(p[n:], b.decoded)
		b.decoded, n = b.decoded[copied:], n+copied
		switch {
		case n == len(p), n > 0 && (b.closed || !flowing):
			return n, nil
		case b.closed:
			return 0, io.EOF
		}
		before := b.offset
		if err := b.unescape(); err != nil {
			return n, err
		}
		flowing = b.offset-before == bufferBytes && time.Since(began) < gatherTime
		if err := b.decode(); err != nil {
			return n, err
		}
	}
}

// unescape moves what is buffered of the string to encoded.
func (b *base64Reader) unescape() error {
	window, err := b.window(1)
	if err != nil {
		return err
	}
	for len(window) > 0 {
		plain := window
		for _, special := range []byte{'\\', '"'} {
			if at := bytes.IndexByte(plain, special); at >= 0 {
				plain = plain[:at]
			}
		}
		// The decoder would skip these, but JSON allows them only escaped.
		if bytes.IndexByte(plain, '\n') >= 0 || bytes.IndexByte(plain, '\r') >= 0 {
			return b.syntax("a line break within a string")
		}
		b.encoded = append(b.encoded, plain...)
		b.discard(len(plain))
		switch window = window[len(plain):]; {
		case len(window) == 0:
		case window[0] == '"':
			b.closed = true
			return b.consume(1)
		case len(window) >= 2 && window[1] == '/':
			b.encoded, window = append(b.encoded, '/'), window[2:]
			b.discard(2)
		default:
			return b.escape()
		}
	}
	return nil
}

func (b *base64Reader) escape() error {
	length := len(`\n`)
	window, err := b.window(length)
	if err == nil && window[1] == 'u' {
		length = len(`\u0000`)
		window, err = b.window(length)
	}
	if err != nil {
		return err
	}
	var character string
	if json.Unmarshal([]byte(`"`+string(window[:length])+`"`), &character) != nil {
		return b.syntax("invalid escape %q", window[:length])
	}
	if character == "\n" || character == "\r" {
		// These decode to nothing, so a stream of them must meet some limit.
		return b.consume(length)
	}
	b.encoded = append(b.encoded, character...)
	b.discard(length)
	return nil
}

func (b *base64Reader) decode() (err error) {
	whole := len(b.encoded) / 4 * 4
	if b.padded && len(b.encoded) > 0 || b.closed && whole != len(b.encoded) {
		return b.syntax("invalid base64: wrong length or padding")
	}
	if whole == 0 {
		return nil
	}
	if b.spare, err = base64.StdEncoding.AppendDecode(b.spare[:0], b.encoded[:whole]); err != nil {
		return b.syntax("invalid base64")
	}
	b.decoded, b.padded = b.spare, b.encoded[whole-1] == '='
	b.encoded = append(b.encoded[:0], b.encoded[whole:]...)
	if b.padded && len(b.encoded) > 0 {
		return b.syntax("invalid base64: wrong length or padding")
	}
	return nil
}
