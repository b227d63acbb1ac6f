// Command unstale keeps Redis caches consistent with MySQL.
package main

import (
	"context"
	"os"

	"github.com/unstale/unstale/internal/cli"
)

func main() { os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)) }
