package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/stowage-registry/stowage/app/config"
	"github.com/stowage-registry/stowage/internal/telemetry"
	"github.com/stowage-registry/stowage/internal/wire"
)

const (
	// maxQueuedLines is how far the access log may fall behind before it drops lines, and holds up no request.
	maxQueuedLines = 16_384
	maxLoggedBytes = 2 << 10
	// flushTimeout is how long a stop waits for the log.
	flushTimeout = 5 * time.Second
)

// accessLine is a request in the access log. Its names are a stable interface.
type accessLine struct {
	Time          time.Time `json:"time"`
	Address       string    `json:"address"`
	Principal     string    `json:"principal,omitempty"`
	Method        string    `json:"method"`
	Host          string    `json:"host"`
	Path          string    `json:"path"`
	Status        int       `json:"status"`
	ReceivedBytes int64     `json:"received_bytes"`
	SentBytes     int64     `json:"sent_bytes"`
	Seconds       float64   `json:"seconds"`
	UserAgent     string    `json:"user_agent,omitempty"`
	// Aborted says that the connection was broken before the reply was whole.
	Aborted bool `json:"aborted,omitempty"`
	// DroppedBefore counts the lines that are missing since the last.
	DroppedBefore int64 `json:"dropped_before,omitempty"`
}

type accessLog struct {
	lines   chan accessLine
	missing atomic.Int64
	dropped metric.Int64Counter
}

func visitorAt(hostPort string) *wire.Visitor {
	address, _, _ := net.SplitHostPort(hostPort)
	return &wire.Visitor{Address: address}
}

// noteVisitors logs each request if access_log is set. For that, or behind a proxy, a request needs a
// visitor of its own, and not its connection's.
func (s *Server) noteVisitors(next http.Handler) (http.Handler, error) {
	log, err := s.openAccessLog()
	if log == nil && len(s.config.TrustedProxies) == 0 {
		return next, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		visitor := visitorAt(r.RemoteAddr)
		if r = r.WithContext(wire.WithVisitor(r.Context(), visitor)); log == nil {
			next.ServeHTTP(w, r)
			return
		}
		// An alias rewrites the path. The query is left out, since it can have secrets.
		line := accessLine{Time: time.Now(), Address: visitor.Address, Method: r.Method, Host: r.Host, Path: r.URL.Path, UserAgent: r.UserAgent(), Aborted: true}
		counted := &exchange{ResponseWriter: w, body: countedBody{ReadCloser: r.Body}}
		if r.ContentLength != 0 {
			r.Body = &counted.body
		}
		defer func() {
			line.Principal, line.Status, line.Seconds = visitor.Principal(), max(counted.status, http.StatusOK), time.Since(line.Time).Seconds()
			line.ReceivedBytes, line.SentBytes = counted.body.read.Load(), counted.written
			log.add(r.Context(), line)
		}()
		next.ServeHTTP(counted, r)
		line.Aborted = false
	}), err
}

func (l *accessLog) add(ctx context.Context, line accessLine) {
	for _, text := range []*string{&line.Method, &line.Host, &line.Path, &line.UserAgent} {
		if len(*text) > maxLoggedBytes {
			*text = (*text)[:maxLoggedBytes] + "…"
		}
	}
	select {
	case l.lines <- line:
	default:
		l.drop(ctx, 1)
	}
}

func (l *accessLog) drop(ctx context.Context, lines int64) {
	l.missing.Add(lines)
	l.dropped.Add(ctx, lines)
}

// openAccessLog returns nil for none.
func (s *Server) openAccessLog() (*accessLog, error) {
	dropped, err := s.Telemetry.Metrics.Meter("stowage/server").Int64Counter("access_log.dropped",
		metric.WithDescription("Lines that the access log could not write."))
	if err != nil {
		return nil, err
	}
	out := os.Stdout
	switch s.config.AccessLog {
	case "":
		return nil, nil
	case config.AccessLogStdout:
	default:
		if out, err = os.OpenFile(s.config.AccessLog, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640); err != nil {
			return nil, fmt.Errorf("access_log: %w", err)
		}
		s.onStop(func(context.Context) error { return out.Close() })
	}
	log := &accessLog{lines: make(chan accessLine, maxQueuedLines), dropped: dropped}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		log.writeTo(out, stopping, s.Log)
	}()
	s.onStop(func(context.Context) error {
		close(stopping)
		select {
		case <-stopped:
		case <-time.After(flushTimeout):
		}
		return nil
	})
	return log, nil
}

// writeTo writes each line in one call, so that processes can share a file.
func (l *accessLog) writeTo(out io.Writer, stopping <-chan struct{}, log *slog.Logger) {
	for wasFailing := false; ; {
		var line accessLine
		select {
		case line = <-l.lines:
		case <-stopping:
			if len(l.lines) == 0 {
				return
			}
			line = <-l.lines
		}
		line.Time, line.DroppedBefore = line.Time.UTC(), l.missing.Swap(0)
		line.Path, line.UserAgent = telemetry.Redact(line.Path), telemetry.Redact(line.UserAgent)
		err := json.NewEncoder(out).Encode(line)
		if err != nil {
			l.missing.Add(line.DroppedBefore)
			l.drop(context.Background(), 1)
		}
		if err != nil && !wasFailing {
			log.Warn("the access log cannot be written", "error", err)
		}
		wasFailing = err != nil
	}
}
