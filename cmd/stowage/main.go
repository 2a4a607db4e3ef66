// Command stowage runs and manages a Stowage registry.
package main

import (
	"context"
	"os"

	"github.com/stowage-registry/stowage/app/cli"
)

func main() {
	os.Exit(cli.Main(context.Background(), os.Args, cli.Environment{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv}))
}
