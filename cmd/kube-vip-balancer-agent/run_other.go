//go:build !linux

package main

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
)

func run(context.Context, flags, logr.Logger) error {
	return errors.New("the agent runs only on Linux")
}
