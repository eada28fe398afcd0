package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limit is the size of the largest file, in bytes. The bounds on its entries and on its aliases follow from it.
type Limit int

// MiB is the unit of a Limit.
const MiB Limit = 1 << 20

// bytesPerEntry is the share of a Limit that each key, list entry or comment takes, however short it is.
// Parsed, one can take ten times that.
const bytesPerEntry = 64

func (l Limit) String() string { return fmt.Sprintf("%d MiB", l/MiB) }

// The YAML library copies a directive's prefix at each use, before anything can count that.
var tagDirective = regexp.MustCompile(`%TAG[ \t]+!`)

// read returns a file as UTF-8, if a library can parse it within the limit.
func (l Limit) read(file io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), int64(l)+1))
	switch most := int(l) / bytesPerEntry; {
	case err != nil:
		return nil, err
	case len(text) > int(l):
		return nil, fmt.Errorf("the file is over %s", l)
	case mostEntries(text) > most:
		return nil, fmt.Errorf("the file has over %d keys, list entries and comments, going by its punctuation", most)
	case tagDirective.Match(text):
		return nil, errors.New("the file has a %TAG directive; remove it")
	}
	// Files that were joined keep their byte-order marks, which would become part of a key.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

// mostEntries counts the marks of which each entry needs one. The libraries build a whole document before they
// return, so a count of what they built would come too late.
func mostEntries(text []byte) (count int) {
	for i, char := range text {
		switch char {
		case ',', ':', '?', '[', '{', '#':
			count++
		case '-':
			if inWord := i+1 < len(text) && text[i+1] >= '0' && text[i+1] <= 'z'; !inWord {
				count++
			}
		}
	}
	return count
}
