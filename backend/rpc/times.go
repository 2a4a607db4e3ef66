package rpc

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/stowage-registry/stowage/backend/fault"
)

func optionalTime(at *time.Time) *timestamppb.Timestamp {
	if at == nil {
		return nil
	}
	return timestamppb.New(*at)
}

// givenTime returns nil for a field that is not set.
func givenTime(field string, at *timestamppb.Timestamp) (parsed *time.Time, err error) {
	switch {
	case at.IsValid():
		parsed = new(at.AsTime())
	case at != nil:
		err = fault.New(fault.InvalidArgument, "%s is out of range", field)
	}
	return parsed, err
}
