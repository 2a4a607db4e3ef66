package rpc

import (
	"cmp"
	"encoding/base64"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/stowage-registry/stowage/backend/fault"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

var errPageToken = fault.New(fault.InvalidArgument, "page_token is not one that this list returned")

type pageRequest interface {
	GetPageSize() int32
	GetPageToken() string
}

// cappedPage is a request whose pages must be smaller than most.
type cappedPage struct {
	pageRequest
	most int32
}

func (p cappedPage) GetPageSize() int32 {
	return min(cmp.Or(p.pageRequest.GetPageSize(), p.most), p.most)
}

// parsePage returns the key of the last row that the caller has seen.
func parsePage(request pageRequest) (after string, size int32, err error) {
	decoded, err := base64.RawURLEncoding.DecodeString(request.GetPageToken())
	if after = string(decoded); err != nil || !utf8.ValidString(after) || strings.ContainsRune(after, 0) {
		return "", 0, errPageToken
	}
	switch size = request.GetPageSize(); {
	case size < 0:
		return "", 0, fault.New(fault.InvalidArgument, "page_size cannot be negative")
	case size == 0:
		size = defaultPageSize
	}
	return after, min(size, maxPageSize), nil
}

func pageToken(after string) string { return base64.RawURLEncoding.EncodeToString([]byte(after)) }

// paginate asks list for one row more than a page, to learn whether it is the last.
func paginate[Row, Message any](
	request pageRequest,
	list func(after string, limit int32) ([]Row, error),
	key func(Row) string,
	convert func(Row) Message,
) (page []Message, nextToken string, err error) {
	after, size, err := parsePage(request)
	if err != nil {
		return nil, "", err
	}
	rows, err := list(after, size+1)
	if err != nil {
		return nil, "", err
	}
	if len(rows) > int(size) {
		rows = rows[:size]
		nextToken = pageToken(key(rows[size-1]))
	}
	return convertAll(rows, convert), nextToken, nil
}

func parseIDKey(after string) (int64, error) {
	if after == "" {
		return 0, nil
	}
	id, err := strconv.ParseInt(after, 10, 64)
	if err != nil {
		return 0, errPageToken
	}
	return id, nil
}

func convertAll[From, To any](values []From, convert func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}

// filtered returns a list that has only the rows that keep accepts, and still fills its limit. keep may change a row.
func filtered[Row any](
	list func(after string, limit int32) ([]Row, error),
	key func(Row) string,
	keep func(*Row) (bool, error),
) func(after string, limit int32) ([]Row, error) {
	return func(after string, limit int32) (kept []Row, _ error) {
		for {
			rows, err := list(after, limit)
			if err != nil {
				return nil, err
			}
			for _, row := range rows {
				after = key(row)
				ok, err := keep(&row)
				if err != nil {
					return nil, err
				}
				if ok {
					kept = append(kept, row)
				}
				if len(kept) == int(limit) {
					return kept, nil
				}
			}
			if len(rows) < int(limit) {
				return kept, nil
			}
		}
	}
}
