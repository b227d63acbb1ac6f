package catalog

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron"

	"github.com/unstale/unstale/models"
)

// Schedule is an interval such as "6h", or a cron expression in UTC such as "30 3 * * *".
type Schedule struct {
	Every models.Duration
	Cron  string
}

// IsZero reports whether there is no schedule.
func (s Schedule) IsZero() bool { return s == Schedule{} }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Schedule) UnmarshalText(text []byte) error {
	*s = Schedule{}
	if s.Every.UnmarshalText(text) == nil && s.Every.Std() >= time.Second {
		return nil
	}
	*s = Schedule{Cron: strings.ToLower(strings.Join(strings.Fields(string(text)), " "))}
	if _, err := cron.ParseStandard(cmp.Or(s.Cron, "none")); err != nil {
		return fmt.Errorf(`%q is neither an interval such as 6h nor a cron expression such as "30 3 * * *"`, text)
	}
	return nil
}
