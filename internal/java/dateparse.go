package java

import (
	"strconv"
	"strings"
)

// zoneHours holds the zone names that are read: those of RFC 822, and UTC.
var zoneHours = map[string]int64{
	"UTC": 0, utcName: 0, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}

// dateFields holds what was read, by pattern letter. Letters with one meaning
// share a slot. Where fields disagree, the one read last wins.
type dateFields struct {
	value     ['z' + 1]int64
	order     ['z' + 1]int32 // 0: not read
	count     int32
	shortYear bool
}

// Parse reads the start of text into epoch milliseconds. Like Java it is
// lenient: fields out of range roll over, and trailing text is ignored.
func (f *DateFormat) Parse(text string) (millis int64, ok bool) {
	var fields dateFields
	for i, p := range f.parts {
		switch {
		case p.letter == 0:
			text, ok = strings.CutPrefix(text, p.text)
		case !p.isNumber():
			text, ok = fields.readText(p, text)
		case i+1 < len(f.parts) && f.parts[i+1].isNumber():
			// Only its width tells where a number ends if another follows at once.
			text, ok = fields.readNumber(p, text, p.count)
		default:
			text, ok = fields.readNumber(p, text, len(text))
		}
		if !ok {
			return 0, false
		}
	}
	if fields.shortYear {
		fields.placeInCentury(int64(f.centuryStart.Year()), f.centuryStart.UnixMilli())
	}
	return fields.millis(), ok
}

func (d *dateFields) set(letter byte, value int64) {
	d.count++
	d.value[letter], d.order[letter] = value, d.count
}

func (d *dateFields) get(letter byte, fallback int64) int64 {
	if d.order[letter] == 0 {
		return fallback
	}
	return d.value[letter]
}

func (d *dateFields) readNumber(p datePart, text string, width int) (rest string, ok bool) {
	if width > len(text) {
		return "", false
	}
	start := width - len(strings.TrimLeft(text[:width], " \t"))
	stop := start
	for stop < width && (isDigit(rune(text[stop])) || stop == start && text[stop] == '-') {
		stop++
	}
	wide, err := strconv.ParseInt(text[start:stop], 10, 64)
	n := int64(int32(wide))
	switch letter := p.letter; {
	case letter == 'k' && n == 24:
		d.set('H', 0)
	case letter == 'k':
		d.set('H', n)
	case letter == 'h' && n == 12:
		d.set('K', 0)
	case letter == 'h':
		d.set('K', n)
	case letter == 'L':
		d.set('M', n)
	case letter == 'u':
		_, day := floorDivide(n, 7)
		d.set('E', day)
	case letter == 'y' || letter == 'Y':
		d.shortYear = p.count <= 2 && stop-start == 2 && text[start] != '-'
		fallthrough
	default:
		d.set(letter, n)
	}
	return text[stop:], err == nil
}

func (d *dateFields) readText(p datePart, text string) (rest string, ok bool) {
	var n int64
	switch p.letter {
	case 'G':
		n, rest, ok = cutName(text, eraNames)
	case 'a':
		n, rest, ok = cutName(text, halfNames)
	case 'E':
		n, rest, ok = cutName(text, dayNames)
	case 'M', 'L':
		n, rest, ok = cutName(text, monthNames)
		p.letter, n = 'M', n+1
	default:
		n, rest, ok = cutZone(p, strings.TrimLeft(text, " \t"))
		p.letter = 'Z'
	}
	d.set(p.letter, n)
	return rest, ok
}

// cutName reads a name, or its first three letters, in any case.
func cutName(text string, names []string) (index int64, rest string, ok bool) {
	for i, name := range names {
		if rest, ok = cutFolded(text, name); !ok {
			rest, ok = cutFolded(text, name[:min(len(name), 3)])
		}
		if ok {
			return int64(i), rest, true
		}
	}
	return 0, "", false
}

func cutFolded(text, prefix string) (string, bool) {
	if len(text) < len(prefix) || !strings.EqualFold(text[:len(prefix)], prefix) {
		return text, false
	}
	return text[len(prefix):], true
}

// cutZone reads a zone, as minutes east of UTC.
func cutZone(p datePart, text string) (minutes int64, rest string, ok bool) {
	if p.letter == 'X' {
		if rest, ok := strings.CutPrefix(text, "Z"); ok {
			return 0, rest, true
		}
		return cutOffset(text, []string{"hh", "hhmm", "hh:mm"}[p.count-1])
	}
	if rest, ok := cutFolded(text, "GMT"); ok {
		if !strings.HasPrefix(rest, "+") && !strings.HasPrefix(rest, "-") {
			return 0, rest, true
		}
		if strings.IndexByte(rest, ':') == 2 {
			return cutOffset(rest, "h:mm")
		}
		return cutOffset(rest, "hh:mm")
	}
	for name, hours := range zoneHours {
		if rest, ok := cutFolded(text, name); ok {
			return hours * 60, rest, true
		}
	}
	return cutOffset(text, "hhmm")
}

// cutOffset reads a sign and then digits laid out as in shape.
func cutOffset(text, shape string) (offset int64, rest string, ok bool) {
	if len(text) <= len(shape) || text[0] != '+' && text[0] != '-' {
		return 0, "", false
	}
	var hours, minutes int64
	for i, want := range shape {
		switch c := rune(text[i+1]); {
		case want == 'h' && isDigit(c):
			hours = hours*10 + int64(c-'0')
		case want == 'm' && isDigit(c):
			minutes = minutes*10 + int64(c-'0')
		case want != ':' || c != ':':
			return 0, "", false
		}
	}
	if offset = hours*60 + minutes; text[0] == '-' {
		offset = -offset
	}
	return offset, text[len(shape)+1:], hours < 24 && minutes < 60
}

func (d *dateFields) placeInCentury(startYear, startMillis int64) {
	year := &d.value['y']
	if d.order['Y'] > d.order['y'] {
		year = &d.value['Y']
	}
	*year += startYear / 100 * 100
	if *year < startYear || *year == startYear && d.millis() < startMillis {
		*year += 100
	}
}

func (d *dateFields) millis() int64 {
	hour := d.value['H']
	if d.order['H'] == 0 || d.orderOfPair('K', 'a') > d.order['H'] {
		hour = d.value['K'] + 12*d.value['a']
	}
	minute := (d.day()*24+hour)*60 + d.value['m'] - d.value['Z']
	return (minute*60+d.value['s'])*1000 + d.value['S']
}

// orderOfPair says when two fields that only count together were complete.
func (d *dateFields) orderOfPair(a, b byte) int32 {
	if d.order[a] == 0 || d.order[b] == 0 {
		return 0
	}
	return max(d.order[a], d.order[b])
}

func (d *dateFields) day() int64 {
	year, month, dayOfWeek := d.get('y', 1970), d.get('M', 1), d.value['E']
	if d.get('G', 1) == 0 {
		year = 1 - year
	}
	inWeek := func(first, week int64) int64 { return weekStart(first) + (week-1)*7 + dayOfWeek }
	if d.order['Y'] > d.order['y'] {
		return inWeek(dayOf(d.value['Y'], 1, 1), d.get('w', 1))
	}
	switch first := dayOf(year, month, 1); d.decidingField() {
	case 'D':
		return dayOf(year, 1, 1) + d.value['D'] - 1
	case 'w':
		return inWeek(dayOf(year, 1, 1), d.value['w'])
	case 'W':
		return inWeek(first, d.value['W'])
	case 'F', 'E':
		return first + (dayOfWeek-weekday(first)+7)%7 + (d.get('F', 1)-1)*7
	}
	return dayOf(year, month, d.get('d', 1))
}

// decidingField picks the field that fixes the day within its year: the last
// that is complete, else the last that was read.
func (d *dateFields) decidingField() byte {
	best, latest := byte('d'), d.order['d']
	consider := func(letter byte, order int32) {
		if order > latest {
			best, latest = letter, order
		}
	}
	consider('D', d.order['D'])
	for _, letter := range []byte("wWF") {
		consider(letter, d.orderOfPair(letter, 'E'))
	}
	if latest == 0 {
		for _, letter := range []byte("WFwE") {
			consider(letter, d.order[letter])
		}
	}
	return best
}
