package java

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// DateFormat is a pattern of java.text.SimpleDateFormat, in UTC and US
// English. It is safe for concurrent use.
type DateFormat struct {
	parts []datePart
	// centuryStart is the earliest moment that a two-digit year can mean.
	centuryStart time.Time
}

// datePart is a run of one pattern letter or, with no letter, literal text.
type datePart struct {
	letter byte
	count  int
	text   string
}

const dateLetters = "GyYMLwWDdFEuaHkKhmsSzZX"

var (
	monthNames = strings.Fields("January February March April May June July August September October November December")
	dayNames   = strings.Fields("Sunday Monday Tuesday Wednesday Thursday Friday Saturday")
	eraNames   = []string{"BC", "AD"}
	halfNames  = []string{"AM", "PM"}
)

const utcName = "Coordinated Universal Time"

// CompileDateFormat compiles pattern. As in Java, a two-digit year is read as
// one of the hundred that began 80 years before this call.
func CompileDateFormat(pattern string) (*DateFormat, error) {
	f := &DateFormat{centuryStart: time.Now().UTC().AddDate(-80, 0, 0)}
	quoted := false
	for pattern != "" {
		c, used := pattern[0], 1
		switch {
		case strings.HasPrefix(pattern, "''"):
			f.addText("'")
			used = 2
		case c == '\'':
			quoted = !quoted
		case quoted || !isLetter(rune(c)):
			f.addText(pattern[:1])
		case strings.IndexByte(dateLetters, c) < 0:
			return nil, fmt.Errorf("%c is not a letter of Java's SimpleDateFormat: put literal text in quotes, as in '%c'", c, c)
		default:
			if used = len(pattern) - len(strings.TrimLeft(pattern, pattern[:1])); c == 'X' && used > 3 {
				return nil, errors.New("write an ISO 8601 zone as X, XX or XXX")
			}
			f.parts = append(f.parts, datePart{letter: c, count: used})
		}
		pattern = pattern[used:]
	}
	if quoted {
		return nil, errors.New("close the single quote, or write '' for a literal one")
	}
	return f, nil
}

// MustCompileDateFormat is [CompileDateFormat] for a constant pattern.
func MustCompileDateFormat(pattern string) *DateFormat {
	f, err := CompileDateFormat(pattern)
	if err != nil {
		panic(err)
	}
	return f
}

func (f *DateFormat) addText(text string) {
	if last := len(f.parts) - 1; last >= 0 && f.parts[last].letter == 0 {
		f.parts[last].text += text
		return
	}
	f.parts = append(f.parts, datePart{text: text})
}

func (p datePart) isNumber() bool {
	if p.letter == 'M' || p.letter == 'L' {
		return p.count < 3
	}
	return p.letter != 0 && strings.IndexByte("GEazZX", p.letter) < 0
}

// moment is an instant taken apart.
type moment struct{ day, ofDay, year, month, dayOfMonth int64 }

// Append appends the instant given in epoch milliseconds.
func (f *DateFormat) Append(dst []byte, millis int64) []byte {
	var m moment
	m.day, m.ofDay = SplitDay(millis)
	m.year, m.month, m.dayOfMonth = dateOf(m.day)
	for _, p := range f.parts {
		if !p.isNumber() {
			dst = append(dst, m.text(p)...)
			continue
		}
		n := m.number(p.letter)
		if p.count == 2 && p.letter|0x20 == 'y' {
			n %= 100
		}
		if n < 0 {
			dst, n = append(dst, '-'), -n
		}
		var space [20]byte
		digits := strconv.AppendInt(space[:0], n, 10)
		for range p.count - len(digits) {
			dst = append(dst, '0')
		}
		dst = append(dst, digits...)
	}
	return dst
}

func (m *moment) number(letter byte) int64 {
	hour := m.ofDay / 3_600_000
	switch letter {
	case 'y':
		return max(m.year, 1-m.year)
	case 'Y':
		year, _ := weekOf(m.day)
		return year
	case 'M', 'L':
		return m.month
	case 'w':
		_, week := weekOf(m.day)
		return week
	case 'W':
		return (m.day-weekStart(dayOf(m.year, m.month, 1)))/7 + 1
	case 'D':
		return m.day - dayOf(m.year, 1, 1) + 1
	case 'd':
		return m.dayOfMonth
	case 'F':
		return (m.dayOfMonth-1)/7 + 1
	case 'u':
		return (weekday(m.day)+6)%7 + 1
	case 'H':
		return hour
	case 'k':
		return (hour+23)%24 + 1
	case 'K':
		return hour % 12
	case 'h':
		return (hour+11)%12 + 1
	case 'm':
		return m.ofDay / 60_000 % 60
	case 's':
		return m.ofDay / 1000 % 60
	}
	return m.ofDay % 1000
}

func (m *moment) text(p datePart) string {
	var name string
	switch p.letter {
	case 0:
		return p.text
	case 'G':
		return eraNames[min(max(m.year, 0), 1)]
	case 'a':
		return halfNames[m.ofDay/(MillisPerDay/2)]
	case 'Z':
		return "+0000"
	case 'X':
		return "Z"
	case 'z':
		if p.count < 4 {
			return "UTC"
		}
		return utcName
	case 'E':
		name = dayNames[weekday(m.day)]
	default:
		name = monthNames[m.month-1]
	}
	if p.count < 4 {
		return name[:3]
	}
	return name
}
