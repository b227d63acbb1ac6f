package api

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/unstale/unstale/models"
	"github.com/unstale/unstale/models/catalog"
)

// maxSwitches bounds those in force: every change is checked against each.
const maxSwitches = 200

// SwitchRequest asks for a switch.
type SwitchRequest struct {
	models.Selector
	models.Setting
	For    models.Duration `json:"for,omitempty" example:"2h" doc:"End it by itself after this long"`
	Until  string          `json:"until,omitempty" example:"2027-01-02T00:00:00+08:00" doc:"Or at this time"`
	Reason string          `json:"reason" minLength:"1" maxLength:"1000"`
}

func (s *Server) switchRoutes(r routes) {
	handle(r, "add-switch", "POST /v1/switches", http.StatusCreated, "Pause, or override the TTL or rate limit of, a model, table or tenant", s.addSwitch)
	handle(r, "list-switches", "GET /v1/switches", 0, "List the switches in force", func(ctx context.Context, in *struct {
		All bool `query:"all" doc:"Those that have ended too"`
		Paging[uint64]
	}) (List[models.Switch], error) {
		rows, err := s.Store.Switches(ctx, in.All, in.Cursor, in.Limit+1)
		return listOf(rows, in.Limit, func(sw models.Switch) (models.Switch, string) { return sw, strconv.FormatUint(sw.ID, 10) }), err
	})
	handle(r, "end-switch", "DELETE /v1/switches/{id}", 0, "End a switch; what it paused catches up", func(ctx context.Context, in *struct {
		ID     uint64 `path:"id" minimum:"1"`
		Reason string `query:"reason" default:"removed" maxLength:"1000"`
	}) (models.Switch, error) {
		return s.Store.EndSwitch(ctx, in.ID, in.Reason)
	})
}

func (s *Server) addSwitch(ctx context.Context, in *struct{ Body SwitchRequest }) (sw models.Switch, err error) {
	r := in.Body
	sw = models.Switch{Selector: r.Selector, Setting: r.Setting, Reason: r.Reason}
	if sw.Model, err = s.modelName(r.Model); err != nil {
		return sw, err
	}
	if r.For > 0 {
		sw.ExpiresAt = new(time.Now().Add(r.For.Std()).UTC().Truncate(time.Millisecond))
	} else if r.Until != "" {
		until, err := parseTime(strings.TrimSpace(r.Until))
		sw.ExpiresAt = &until
		if err != nil {
			return sw, invalid("until: %v", err)
		}
	}
	hasTTL := func(m *catalog.Model) bool { return m.TouchedBy(sw.Selector) && m.SetsTTL() }
	switch err := s.checkSelector(sw.Selector); {
	case err != nil:
		return sw, err
	case r.Setting == models.Setting{}:
		return sw, invalid("the switch does nothing; set paused, ttl or rate_limit. To resume, delete the switch that pauses")
	case r.For > 0 && r.Until != "":
		return sw, invalid("give for or until, not both")
	case sw.ExpiresAt != nil && r.For == 0 && sw.ExpiresAt.Before(time.Now()):
		return sw, invalid("until is in the past")
	case r.TTL > 0 && r.TTL.Std() < time.Second:
		return sw, invalid("ttl must be at least 1s")
	case r.TTL > 0 && !slices.ContainsFunc(s.Catalog, hasTTL):
		return sw, invalid("the application sets the TTL of invalidate keys, and the switch selects no others")
	case len(s.Store.Snapshot().Switches) >= maxSwitches:
		return sw, invalid("%d switches are in force already; end some", maxSwitches)
	}
	err = s.Store.AddSwitch(ctx, &sw)
	return sw, err
}

// checkSelector refuses a selector that could pick nothing: it would seem to work, and not.
func (s *Server) checkSelector(selector models.Selector) error {
	if slices.ContainsFunc(s.Catalog, func(m *catalog.Model) bool { return m.TouchedBy(selector) }) {
		return nil
	}
	var tables []string
	for _, m := range s.Catalog {
		for _, trigger := range m.Triggers {
			tables = append(tables, trigger.Table.Name)
		}
	}
	switch {
	case !slices.ContainsFunc(s.Catalog, func(m *catalog.Model) bool { return m.TouchedBy(models.Selector{Table: selector.Table}) }):
		return invalid("no model watches this table: %s", models.Unknown("table", selector.Table, tables))
	case selector.Tenant != "":
		return invalid("no model that this selects has a tenant_column")
	default:
		return invalid("%s does not watch %s", selector.Model, selector.Table)
	}
}
