//go:build extras

package test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPackagedDeb(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	runIn(t, root, nil, "dpkg-deb", "--extract", built(t, ".deb"), ".")
	require.FileExists(t, filepath.Join(root, "usr/lib/systemd/system/unstale.service"))
	env, err := os.Stat(filepath.Join(root, "etc/unstale/env"))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), env.Mode())
	require.Regexp(t, `^unstale v\d`, runIn(t, root, nil, filepath.Join(root, "usr/bin/unstale"), "version"))
}
