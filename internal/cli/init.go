package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/unstale/unstale/internal/app"
	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/propose"
)

func (s *session) initialize() *cobra.Command {
	var mysql, redis string
	var force bool
	cmd := command("init", "Write a config that proposes a model for each key pattern in Redis", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		if _, err := os.Lstat(s.configFile); err == nil && !force {
			return fmt.Errorf("%s exists; name another file with --config, or replace it with --force", s.configFile)
		}
		c, head, err := s.draftServers(mysql, redis)
		if err != nil {
			return err
		}
		draft, err := app.Draft(ctx, c)
		if err != nil {
			return err
		}
		if err := create(s.configFile, head+draft.String(), force); err != nil {
			return err
		}
		s.table("MODEL\tTABLE\tKEY\tSAMPLED KEYS", func(row func(...any)) {
			for _, m := range draft.Models {
				row(m.Name, m.Table, m.Key, m.Matches)
			}
		})
		s.printf("\nWrote %s. Read it, %s%sand run unstale doctor.\n", s.configFile,
			when(c.MySQL.URL.Password != "", "set $"+propose.MySQLPassword+", "), when(c.Redis.URL.Password != "", "set $"+propose.RedisPassword+", "))
		return nil
	})
	cmd.Example = "  MYSQL_PASSWORD=… unstale init --mysql mysql://unstale@127.0.0.1/shop"
	cmd.Flags().StringVar(&mysql, "mysql", "", "the primary's URL; its password can be in $"+propose.MySQLPassword)
	cmd.Flags().StringVar(&redis, "redis", "redis://127.0.0.1:6379", "the cache's URL; its password can be in $"+propose.RedisPassword)
	cmd.Flags().BoolVar(&force, "force", false, "replace the config file if it exists")
	_ = cmd.MarkFlagRequired("mysql")
	return cmd
}

// draftServers writes the start of the config, and reads it back with the passwords.
func (s *session) draftServers(mysqlFlag, redisFlag string) (*config.Config, string, error) {
	var mysql, redis config.URL
	if err := mysql.UnmarshalText([]byte(mysqlFlag)); err != nil {
		return nil, "", fmt.Errorf("--mysql: %w", err)
	}
	if err := redis.UnmarshalText([]byte(redisFlag)); err != nil {
		return nil, "", fmt.Errorf("--redis: %w", err)
	}
	mysql.Password = cmp.Or(mysql.Password, config.Secret(os.Getenv(propose.MySQLPassword)))
	if password := os.Getenv(propose.RedisPassword); redis.Password == "" && password != "" && password != redis.User {
		redis.Password = config.Secret(password)
	} else if redis.Password == "" { // redis://password@host
		redis.Password = config.Secret(redis.User)
		redis.User = ""
	}
	head := propose.Servers(mysql, redis)
	passwords := map[string]config.Secret{propose.MySQLPassword: mysql.Password, propose.RedisPassword: redis.Password}
	c, problems := config.Parse(s.configFile, []byte(head), func(name string) (string, bool) { return string(passwords[name]), true })
	for _, p := range problems {
		if p.Path != "models" {
			return nil, "", fmt.Errorf("%s: %s", p.Path, p.Message)
		}
	}
	return c, head, nil
}

func create(file, text string, replace bool) error {
	mode := os.O_EXCL
	if replace {
		mode = os.O_TRUNC
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}
