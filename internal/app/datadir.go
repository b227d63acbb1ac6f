package app

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/mysql"
	"github.com/unstale/unstale/internal/store"
)

// The files in the data directory that the CLI reads.
const (
	TokenFile = "token"
	URLFile   = "url"
)

// lockDataDir makes the data directory, and keeps other instances out of it.
func (s *Servers) lockDataDir() error {
	dir := string(s.Config.DataDir)
	syscall.Umask(0o077) // for the files that SQLite makes, here and in the dev server
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("%w; name a folder that this user can write", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if locked, err := lock.TryLock(); err != nil {
		return fmt.Errorf("%w; name a folder that this user can write", err)
	} else if !locked {
		return fmt.Errorf("another unstale is using %s; stop it, or give this one its own data_dir", dir)
	}
	s.closers = append(s.closers, lock.Close)
	return hideDatabases(dir)
}

// hideDatabases keeps other users from reading those that are there. They hold keys, and what
// services have signaled. The folder itself may be the user's, and stays as it is.
func hideDatabases(dir string) error {
	for _, database := range []string{"state.db", "temporal.db"} {
		for _, suffix := range []string{"", "-wal", "-shm"} {
			if err := os.Chmod(filepath.Join(dir, database+suffix), 0o600); err != nil && !errors.Is(err, os.ErrNotExist) {
				return fmt.Errorf("%w; give the file to the user that unstale runs as", err)
			}
		}
	}
	return nil
}

// token returns the configured token, or else the one in the data directory, which it makes once.
func (s *Servers) token() (config.Secret, error) {
	if strings.TrimSpace(string(s.Config.API.Token)) != "" {
		return s.Config.API.Token, nil
	}
	file := filepath.Join(string(s.Config.DataDir), TokenFile)
	kept, err := os.ReadFile(file)
	if token := strings.TrimSpace(string(kept)); token != "" || err != nil && !errors.Is(err, os.ErrNotExist) {
		return config.Secret(token), err
	}
	token := rand.Text()
	return config.Secret(token), os.WriteFile(file, []byte(token+"\n"), 0o600)
}

func (s *Servers) openStore(ctx context.Context) (st *store.Store, err error) {
	if state := s.Config.State; state.URL.Scheme == "" {
		st, err = store.OpenSQLite(ctx, filepath.Join(string(s.Config.DataDir), "state.db"))
	} else if endpoint, tlsErr := mysql.NewEndpoint(state.URL, state.TLS); tlsErr != nil {
		return nil, tlsErr
	} else if st, err = store.OpenMySQL(ctx, endpoint.Driver()); err != nil {
		err = fmt.Errorf("%w; the database must exist, and the user needs GRANT CREATE, ALTER, INDEX, SELECT, INSERT, UPDATE, DELETE ON `%s`.*", err, state.URL.Path)
	}
	if err == nil {
		s.closers = append(s.closers, st.Close)
	}
	return st, err
}
