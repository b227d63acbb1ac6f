package catalog

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/unstale/unstale/models"
)

func TestASwitchPausesAModelWhollyOnlyIfNoChangeEscapesIt(t *testing.T) {
	m := &Model{Spec: Spec{Name: "order"}, Triggers: []*Trigger{
		{Table: models.TableName{Schema: "shop", Name: "orders"}, Tenant: "shop_id"},
		{Table: models.TableName{Schema: "shop", Name: "order_items_*"}},
	}}
	for selector, want := range map[models.Selector][2]bool{ // some changes, and all
		{}:                       {true, true},
		{Model: "order"}:         {true, true},
		{Table: "order*"}:        {true, true},
		{Table: "orders"}:        {true, false},
		{Table: "order_items_1"}: {true, false},
		{Tenant: "7"}:            {true, false},
		{Model: "user"}:          {false, false},
		{Table: "users"}:         {false, false},
	} {
		switches := models.Switches{{ID: 1, Selector: selector, Setting: models.Setting{Paused: true}}, {ID: 2, Setting: models.Setting{RateLimit: 1}}}
		_, some := m.PausedBy(switches)
		require.Equal(t, want, [2]bool{some, m.WhollyPausedBy(switches) == 1}, selector)
	}
}
