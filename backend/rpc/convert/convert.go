// Package convert translates between the backend's values and the API's messages.
package convert

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/fault"
)

// OptionalTime returns nil for nil.
func OptionalTime(at *time.Time) *timestamppb.Timestamp {
	if at == nil {
		return nil
	}
	return timestamppb.New(*at)
}

// ParseTime returns nil for a field that is not set.
func ParseTime(field string, at *timestamppb.Timestamp) (parsed *time.Time, err error) {
	switch {
	case at.IsValid():
		parsed = new(at.AsTime())
	case at != nil:
		err = fault.New(fault.InvalidArgument, "%s is out of range", field)
	}
	return parsed, err
}

// All converts each value.
func All[From, To any](values []From, convert func(From) To) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = convert(value)
	}
	return converted
}
