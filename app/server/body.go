package server

import (
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"time"

	"github.com/stowage-registry/stowage/shims/web"
)

const (
	// longDrain is how long a refused package manager may go on sending. Many
	// read no reply until they have sent everything, and would see only a reset.
	longDrain = 30 * time.Second
	// shortDrain is for RPC clients, which stop as soon as they are answered.
	shortDrain      = 2 * time.Second
	shortDrainBytes = 64 << 10
)

// guardBody cuts a request body that is silent for too long, and lets a reply
// that comes before the body's end reach its client.
func guardBody(next http.Handler, idle time.Duration, patient bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			next.ServeHTTP(w, r)
			return
		}
		body := &idleBody{ReadCloser: r.Body, control: http.NewResponseController(w), idle: idle}
		_ = body.control.EnableFullDuplex() // HTTP/2 always is.
		guarded := *r
		guarded.Body = body
		next.ServeHTTP(w, &guarded)

		// HTTP/2 can end a stream early and cleanly.
		if body.ended || r.ProtoMajor != 1 || w.Header().Get(web.ReasonHeader) != "" {
			return
		}
		_ = body.control.Flush()
		limit, timeout := int64(shortDrainBytes), shortDrain
		if neverAsked := !body.started && r.Header.Get("Expect") != ""; patient && !neverAsked {
			limit, timeout = math.MaxInt64, longDrain
		}
		_ = body.control.SetReadDeadline(time.Now().Add(timeout))
		if _, err := io.CopyN(io.Discard, r.Body, limit); !errors.Is(err, io.EOF) {
			abandon(body.control)
		}
	})
}

// abandon closes a connection that still has part of a body on it, which must
// not be read as the next request.
func abandon(control *http.ResponseController) {
	conn, _, err := control.Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	linger(conn, shortDrain)
}

// linger ends our side first and closes later, because closing with unread input
// sends a reset, which can overtake the reply.
func linger(conn net.Conn, timeout time.Duration) {
	defer conn.Close()
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_ = conn.SetReadDeadline(time.Now().Add(timeout))
	_, _ = io.Copy(io.Discard, conn)
}

type idleBody struct {
	io.ReadCloser
	control        *http.ResponseController
	idle           time.Duration
	started, ended bool
}

func (b *idleBody) Read(p []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	b.started = true
	_ = b.control.SetReadDeadline(time.Now().Add(b.idle))
	n, err := b.ReadCloser.Read(p)
	if b.ended = err == io.EOF; b.ended {
		_ = b.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

// Close is left to the server: here it would wait for the rest of the body.
func (*idleBody) Close() error { return nil }
