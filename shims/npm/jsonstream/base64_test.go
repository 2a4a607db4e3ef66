package jsonstream

import (
	"bytes"
	"encoding/base64"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type noMeter struct{}

func (noMeter) Read(int) error { return nil }
func (noMeter) Hold(int) error { return nil }

// sender gives at most so many bytes at once, each time after a pause.
type sender struct {
	io.Reader
	bytes int
	pause time.Duration
}

func (s sender) Read(p []byte) (int, error) {
	time.Sleep(s.pause)
	return s.Reader.Read(p[:min(len(p), s.bytes)])
}

func TestBase64GathersOnlyWhatComesWithoutAWait(t *testing.T) {
	content := bytes.Repeat([]byte("tarball"), 10_000)
	document := `"` + base64.StdEncoding.EncodeToString(content) + `"`
	for name, c := range map[string]struct {
		sender  sender
		largest int
	}{
		"a fast sender":                 {sender{bytes: bufferBytes}, len(content) - (bufferBytes-1)/4*3},
		"a slow one, in records of TLS": {sender{bytes: bufferBytes, pause: time.Second}, bufferBytes / 4 * 3},
		"one whose next part may stall": {sender{bytes: 1000}, 750},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.sender.Reader = strings.NewReader(document)
				decoded, err := NewReader(c.sender, 1, noMeter{}).Base64()
				var got []byte
				largest, part := 0, make([]byte, 2*len(content))
				for err == nil {
					var n int
					n, err = decoded.Read(part)
					got, largest = append(got, part[:n]...), max(largest, n)
				}
				if err != io.EOF || !bytes.Equal(got, content) || largest != c.largest { //nolint:errorlint // A reader ends with io.EOF itself.
					t.Errorf("got %d bytes in parts of up to %d, and %v; want %d in parts of up to %d", len(got), largest, err, len(content), c.largest)
				}
			})
		})
	}
}
