package notice

import (
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
)

// JSON escapes what Go's encoders leave as it is and a terminal would act on, such as DEL and U+202E. It writes
// backslash before each escape: with a single one, the value stays the same.
func JSON(encoded []byte, backslash string) []byte {
	escaped := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r == '\n' || unicode.IsPrint(r) {
			escaped = append(escaped, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, "%su%04x", backslash, unit)
		}
	}
	return escaped
}

// JSONLog applies JSON to each record of a log.
type JSONLog struct{ io.Writer }

func (l JSONLog) Write(record []byte) (int, error) {
	_, err := l.Writer.Write(JSON(record, `\`))
	return len(record), err
}
