package main

import (
	"errors"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// span is a flag's length of time. It also takes days and weeks, which time.Duration does not.
type span time.Duration

func (s *span) Set(text string) error {
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	length, err := time.ParseDuration(text)
	if inDays, daysErr := model.ParseDuration(text); daysErr == nil {
		length, err = time.Duration(inDays), nil
	}
	if err != nil || length < 0 {
		return errors.New(`write a time with its unit, such as "90s", "30m", "2h" or "7d"`)
	}
	*s = span(length)
	return nil
}

func (*span) Type() string { return "duration" }

func (s *span) String() string {
	if *s == 0 {
		return "0"
	}
	return time.Duration(*s).String()
}
