package v1alpha1

import (
	"bytes"
	"regexp"
	"slices"
	"time"
)

// dateTime is the API server's format "date-time", which is wider than RFC 3339: it takes either case, any character
// before the fraction, any offset, and any text after a second "T".
var dateTime = regexp.MustCompile(
	`(?i)^(\d{4}-\d\d-\d\d)t(\d\d:\d\d:\d\d)(?:.(\d+))?(?:z|([+-]\d\d):(\d\d))(?:t|$)`)

func parseDateTime(text string) (parsed time.Time, isTime bool) {
	parts := dateTime.FindStringSubmatch(text)
	if parts == nil {
		return time.Time{}, false
	}
	date, clock, fraction, offsetHours, offsetMinutes := parts[1], parts[2], parts[3], parts[4], parts[5]
	parsed, err := time.Parse(time.DateTime, date+" "+clock+"."+fraction+"0")
	if err != nil || offsetHours == "" {
		return parsed, err == nil
	}
	offset, err := time.ParseDuration(offsetHours + "h" + offsetMinutes + "m")
	return parsed.Add(-offset), err == nil
}

// An object with a time outside these could not be written back, and its VIP could then not fail over: Go writes the
// first instant of the year 1 as null, and an offset can carry a time into a year that has no four digits.
var (
	earliestWritable = time.Date(2, time.January, 1, 0, 0, 0, 0, time.UTC)
	latestWritable   = time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)
	extremeYears     = [][]byte{[]byte(`"0000-`), []byte(`"0001-`), []byte(`"9999-`)}
)

func nearestWritable(t time.Time) time.Time {
	switch {
	case t.Before(earliestWritable):
		return earliestWritable
	case t.After(latestWritable):
		return latestWritable
	}
	return t
}

// mayHaveExtremeTime spares ordinary objects a second decoding.
func mayHaveExtremeTime(data []byte) bool {
	return slices.ContainsFunc(extremeYears, func(year []byte) bool { return bytes.Contains(data, year) })
}
