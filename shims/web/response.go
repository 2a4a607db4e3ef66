package web

import (
	"encoding/json"
	"net/http"
	"strconv"
)

// JSON is the content type of most replies.
const JSON = "application/json"

// Write sends a whole reply. Its length is always given, so that a client that
// is still sending can tell where the reply ends.
func Write(w http.ResponseWriter, status int, contentType string, body []byte) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) // Only a client that has gone makes this fail.
}

// WriteJSON sends a value as JSON.
func WriteJSON[T any](w http.ResponseWriter, status int, value T) error {
	body, err := json.Marshal(value)
	if err == nil {
		Write(w, status, JSON, body)
	}
	return err
}

// ReasonHeader carries an error message that should be the reason phrase of an
// HTTP/1.1 status line, for clients that show nothing else.
const ReasonHeader = "Stowage-Error"
