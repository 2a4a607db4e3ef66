package server

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/stowage-registry/stowage/internal/wire"
)

// sendStep is the most that must reach a client within one body_idle_timeout.
const sendStep = 1 << 20

// connKey finds a request's connection in its context.
type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return wire.WithVisitor(context.WithValue(ctx, connKey{}, conn), visitorAt(conn.RemoteAddr().String()))
}

// guardReply cuts off a client that stops reading, and once the process drains,
// ends each connection after its reply, so that the next request goes elsewhere.
func (s *Server) guardReply(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.draining.Load() {
			w.Header()["Connection"] = []string{"close"}
		}
		guarded := &replyWriter{ResponseWriter: w, request: r, control: *http.NewResponseController(w), idle: s.config.BodyIdleTimeout, isStream: r.ProtoMajor > 1}
		next.ServeHTTP(guarded, r)
		guarded.arm() // For what is still in the buffer.
	})
}

type replyWriter struct {
	http.ResponseWriter
	request *http.Request
	control http.ResponseController
	idle    time.Duration
	// isStream is for HTTP/2, whose deadline strikes even while nothing is written.
	isStream bool
	// limit is a handler's own deadline, or zero.
	limit time.Time
	// armedAt is zero unless the idle deadline is in force.
	armedAt time.Time
}

func (w *replyWriter) arm() {
	if !w.armedAt.IsZero() && time.Since(w.armedAt) < time.Millisecond {
		return
	}
	w.armedAt = time.Now()
	deadline := w.armedAt.Add(w.idle)
	if !w.limit.IsZero() && w.limit.Before(deadline) {
		deadline = w.limit
	}
	_ = w.control.SetWriteDeadline(deadline)
}

func (w *replyWriter) disarm() {
	if w.isStream {
		_ = w.SetWriteDeadline(w.limit)
	}
}

func (w *replyWriter) SetWriteDeadline(deadline time.Time) error {
	w.limit, w.armedAt = deadline, time.Time{}
	return w.control.SetWriteDeadline(deadline)
}

func (w *replyWriter) Write(p []byte) (sent int, err error) {
	defer w.disarm()
	for {
		w.arm()
		n, err := w.writeStep(p[sent:min(sent+sendStep, len(p))])
		if sent += n; err != nil || sent == len(p) {
			return sent, err
		}
	}
}

func (w *replyWriter) writeStep(p []byte) (int, error) {
	if len(p) > 2*headBytes {
		if conn := w.plainConn(); conn != nil {
			return conn.gather(func() (int, error) { return w.ResponseWriter.Write(p) })
		}
	}
	return w.ResponseWriter.Write(p)
}

// plainConn is nil under TLS or HTTP/2.
func (w *replyWriter) plainConn() (conn *gatheringConn) {
	if !w.isStream {
		conn, _ = w.request.Context().Value(connKey{}).(*gatheringConn)
	}
	return conn
}

// ReadFrom keeps sendfile within reach, which sees through one limit but not two.
func (w *replyWriter) ReadFrom(source io.Reader) (sent int64, err error) {
	rest, isLimited := source.(*io.LimitedReader)
	if !isLimited || w.isStream {
		return io.Copy(struct{ io.Writer }{w}, source)
	}
	if conn := w.plainConn(); conn != nil {
		// The header leaves with the file's first bytes, and so wakes the client once.
		cork(conn.TCPConn, true)
		defer cork(conn.TCPConn, false)
		if err := w.FlushError(); err != nil {
			return 0, err
		}
	}
	for rest.N > 0 {
		w.arm()
		step := min(rest.N, sendStep)
		n, err := io.Copy(w.ResponseWriter, io.LimitReader(rest.R, step))
		if sent, rest.N = sent+n, rest.N-n; err != nil || n < step {
			return sent, err
		}
	}
	return sent, nil
}

func (w *replyWriter) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

func (w *replyWriter) Flush() { _ = w.FlushError() }

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
