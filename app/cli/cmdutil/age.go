package cmdutil

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stowage-registry/stowage/internal/timespan"
)

// Age is a duration that may also be written in days.
type Age time.Duration

// Set implements pflag.Value.
func (a *Age) Set(text string) error {
	span, err := timespan.Parse(text)
	if err != nil {
		return fmt.Errorf("%q is not a time such as 30d or 12h", text)
	}
	*a = Age(span)
	return nil
}

func (a *Age) String() string {
	if *a == 0 {
		return ""
	}
	return timespan.Format(time.Duration(*a))
}

// Type implements pflag.Value.
func (*Age) Type() string { return "time" }

// Proto is the age as the API takes it.
func (a *Age) Proto() *durationpb.Duration { return durationpb.New(time.Duration(*a)) }
