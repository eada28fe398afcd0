package config

import (
	"errors"
	"fmt"
)

const (
	maxListedFaults = 20
	// maxQuoted cuts a key or a value short, in characters.
	maxQuoted = 200
)

// faults lists the first that are found, and counts the rest.
type faults struct {
	listed []error
	more   int
}

func (f *faults) add(key, format string, args ...any) {
	if len(f.listed) == maxListedFaults {
		f.more++
		return
	}
	f.listed = append(f.listed, fmt.Errorf("%s: %s", shorten(key), shorten(fmt.Sprintf(format, args...))))
}

func (f *faults) require(holds bool, key, format string, args ...any) {
	if !holds {
		f.add(key, format, args...)
	}
}

func (f *faults) err() error {
	if f.more > 0 {
		return fmt.Errorf("%w\nand %d more", errors.Join(f.listed...), f.more)
	}
	return errors.Join(f.listed...)
}

// shorten keeps both ends, since the verdict follows the value.
func shorten(text string) string {
	runes := []rune(text)
	if len(runes) <= maxQuoted {
		return text
	}
	return string(runes[:maxQuoted/2]) + "..." + string(runes[len(runes)-maxQuoted/2:])
}
