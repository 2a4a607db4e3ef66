package load

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// maxIdle is below the five seconds after which Node.js closes an unused connection.
const maxIdle = 2 * time.Second

// directTransport makes an exchange in its caller's goroutine. http.Transport hands each to two
// others, which takes about as much from the shared cores as a fast server's own work.
type directTransport struct {
	mu   sync.Mutex
	idle map[string][]*connection
}

type connection struct {
	net.Conn
	*bufio.ReadWriter
	host   string
	usedAt time.Time
}

func (t *directTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "http" || request.URL.Port() == "" {
		return generalTransport.RoundTrip(request)
	}
	conn, err := t.take(request)
	if err != nil {
		return nil, err
	}
	// A server that refuses a body may answer, and close, before it has been sent.
	unsent := errors.Join(request.Write(conn.Writer), conn.Flush())
	response, err := http.ReadResponse(conn.Reader, request)
	if err != nil {
		return nil, errors.Join(unsent, err, conn.Close())
	}
	response.Body = &returningBody{ReadCloser: response.Body, conn: conn, to: t, isLast: response.Close || unsent != nil}
	return response, nil
}

var generalTransport = &http.Transport{MaxIdleConnsPerHost: maxClients, DisableCompression: true, ResponseHeaderTimeout: requestTimeout}

func (t *directTransport) take(request *http.Request) (*connection, error) {
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	host, now := request.URL.Host, time.Now()
	conn := t.takeIdle(host, now)
	if conn == nil {
		socket, err := new(net.Dialer).DialContext(request.Context(), "tcp", host)
		if err != nil {
			return nil, err
		}
		conn = &connection{Conn: socket, ReadWriter: bufio.NewReadWriter(bufio.NewReaderSize(socket, 16<<10), bufio.NewWriter(socket)), host: host}
	}
	conn.usedAt = now
	return conn, conn.SetDeadline(now.Add(requestTimeout))
}

func (t *directTransport) takeIdle(host string, now time.Time) *connection {
	t.mu.Lock()
	defer t.mu.Unlock()
	for last := len(t.idle[host]) - 1; last >= 0; last-- {
		conn := t.idle[host][last]
		if t.idle[host] = t.idle[host][:last]; now.Sub(conn.usedAt) < maxIdle {
			return conn
		}
		_ = conn.Close()
	}
	return nil
}

// returningBody gives its connection back when it is closed.
type returningBody struct {
	io.ReadCloser
	conn   *connection
	to     *directTransport
	isLast bool
}

func (b *returningBody) Close() error {
	// That reads what is left of the body.
	if err := b.ReadCloser.Close(); err != nil || b.isLast {
		return errors.Join(err, b.conn.Close())
	}
	b.to.mu.Lock()
	defer b.to.mu.Unlock()
	b.to.idle[b.conn.host] = append(b.to.idle[b.conn.host], b.conn)
	return nil
}
