package sqltext

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/unstale/unstale/models"
)

func TestTheColumnsOfRandomAltersAreFoundAmongOtherClauses(t *testing.T) {
	definitions := []string{"INT", "DECIMAL(10, 2) NOT NULL", "ENUM('a,b', ')') AFTER x", "POINT SRID 0", "TEXT COMMENT 'drop, it''s'", "INT INVISIBLE"}
	rapid.Check(t, func(t *rapid.T) {
		var clauses []string
		var want []ColumnChange
		rewrites := false
		for i := range rapid.IntRange(1, 5).Draw(t, "clauses") {
			change := ColumnChange{Name: fmt.Sprint("c", i), Definition: rapid.SampledFrom(definitions).Draw(t, "definition")}
			form := rapid.SampledFrom([]string{
				"ADD %s %s", "add column `%s` %s", "ADD COLUMN IF NOT EXISTS %s %s", "ADD (%s %s)", "MODIFY %s %s", "CHANGE COLUMN %[1]s `%[1]s` %s",
				"ADD INDEX (a, b)", "LOCK = NONE", "DROP d", "CHANGE a b INT",
			}).Draw(t, "form")
			if strings.Contains(form, "%") {
				change.Added = strings.EqualFold(form[:3], "add")
				form = fmt.Sprintf(form, change.Name, change.Definition)
				want = append(want, change)
			}
			clauses = append(clauses, form)
			rewrites = rewrites || form == "DROP d" || form == "CHANGE a b INT"
		}
		e := ParseEffect("/* tool */ ALTER TABLE `shop`.t "+strings.Join(clauses, ",\n"), "other")
		table := models.TableName{Schema: "shop", Name: "t"}
		require.Equal(t, want, e.Columns)
		require.Equal(t, table, e.Altered)
		require.Equal(t, rewrites, e.Rewrites(table))
	})
}

func TestWhichNewDefinitionsPreserveValues(t *testing.T) {
	const collated = " COLLATE utf8mb4_0900_ai_ci"
	for impact, pairs := range map[Impact][][2]string{
		Preserved: {
			{"int NOT NULL", "BIGINT NOT NULL DEFAULT 5 COMMENT 'x' AFTER a"}, {"int unsigned NULL", "BIGINT"}, {"int(11) NOT NULL", "INT FIRST"},
			{"int AUTO_INCREMENT NOT NULL", "BIGINT AUTO_INCREMENT"}, {"varchar(10)" + collated + " NULL", "VARCHAR(20)"}, {"char(3)" + collated, "VARCHAR(3)"},
			{"varchar(500)" + collated, "TEXT"}, {"text" + collated, "LONGTEXT CHARACTER SET utf8mb4" + collated}, {"varbinary(4)", "BLOB"},
			{"decimal(10,2)", "DECIMAL(12,2)"}, {"enum('a','b')" + collated, "ENUM('a','b','c')"}, {"set('a')" + collated, "SET('a','b')"},
			{"datetime NULL", "DATETIME DEFAULT NOW()"}, {"json NULL", "JSON"}, {"varchar(5) COLLATE utf8mb3_bin", "VARCHAR(6) COLLATE utf8_bin"},
		},
		Respelled: {{"decimal(10,2)", "DECIMAL(12,4)"}, {"datetime", "DATETIME(3)"}},
		Converted: {
			{"bigint", "INT"}, {"int", "BIGINT UNSIGNED"}, {"int unsigned", "INT"}, {"int", "VARCHAR(20)"}, {"int NULL", "INT NOT NULL"}, {"int", "INT ZEROFILL"},
			{"int NOT NULL", "INT AUTO_INCREMENT"}, {"int AS (1)", "BIGINT"}, {"varchar(10)" + collated, "VARCHAR(9)"}, {"varchar(10)" + collated, "CHAR(10)"},
			{"varchar(10) COLLATE latin1_bin", "VARCHAR(20)"}, {"varchar(10)" + collated, "VARCHAR(20) CHARACTER SET latin1"}, {"varchar(10)" + collated, "NVARCHAR(20)"},
			{"varchar(10)" + collated, "VARCHAR(20) BINARY"}, {"varchar(100)" + collated, "TINYTEXT"}, {"text" + collated, "TEXT(10)"}, {"text" + collated, "BLOB"},
			{"binary(4)", "BINARY(8)"}, {"decimal(10,2)", "DECIMAL(10,3)"}, {"decimal(10,2)", "DECIMAL(12,1)"}, {"decimal(12,0)", "DECIMAL"}, {"float", "DOUBLE"},
			{"enum('a','b')" + collated, "ENUM('b','a','c')"}, {"enum('a','b')" + collated, "ENUM('a')"}, {"datetime(3)", "DATETIME"}, {"datetime", "TIMESTAMP NULL"},
			{"timestamp NULL", "TIMESTAMP"}, {"point", "POINT"},
		},
	} {
		for _, pair := range pairs {
			require.Equal(t, impact, CompareColumns(pair[0], pair[1], "utf8mb4_0900_ai_ci"), pair)
		}
	}
}
