package cmdutil

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

// Age is a duration that may also be written in days.
type Age time.Duration

// Set implements pflag.Value.
func (a *Age) Set(text string) error {
	span, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		span = time.Duration(days) * day
	}
	if err != nil || span < 0 {
		return fmt.Errorf("%q is not a time such as 30d or 12h", text)
	}
	*a = Age(span)
	return nil
}

func (a *Age) String() string {
	switch span := time.Duration(*a); {
	case span == 0:
		return ""
	case span%day == 0:
		return fmt.Sprint(int64(span/day), "d")
	default:
		return span.String()
	}
}

// Type implements pflag.Value.
func (*Age) Type() string { return "time" }

// Proto is the age as the API takes it.
func (a *Age) Proto() *durationpb.Duration { return durationpb.New(time.Duration(*a)) }

const day = 24 * time.Hour
