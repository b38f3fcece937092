package conffile

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// blanks are Java's, and the invisible ones that pasting and joining files
// leave behind.
const blanks = " \t\f\u00a0\u200b" + byteOrderMark

var (
	startsSetting    = regexp.MustCompile(`^[\w.-]+\s*[=:]`)
	startsAssignment = regexp.MustCompile(`^[\w.-]+\s*=`)
	opensYAMLBlock   = regexp.MustCompile(`^[\w.-]+:(\s+[|>][+-]?)?(\s+#.*)?$`)
	inQuotes         = regexp.MustCompile(`^("[^",]*"|'[^',]*')$`) // with a comma, it may be an item of a list
)

// parseProperties reads Java's properties format. Unlike Java it drops the
// blanks that end a line.
func parseProperties(text string) (File, error) {
	file := File{Values: map[string]string{}}
	setOn := map[string]int{}
	lines := strings.Split(text, "\n")
	for at := 0; at < len(lines); at++ {
		if isBlankOrComment(lines[at]) {
			continue
		}
		number := at + 1
		joined, last, err := logicalLine(lines, at)
		if err != nil {
			return File{}, err
		}
		at = last
		key, value, err := splitSetting(joined)
		if err != nil {
			return File{}, &lineError{number, err.Error()}
		}
		if old, ok := file.Values[key]; ok && old != value {
			file.Warnings = append(file.Warnings,
				fmt.Sprintf("line %d: %q replaces the value it was given on line %d", number, key, setOn[key]))
		}
		if inQuotes.MatchString(value) {
			file.Warnings = append(file.Warnings, fmt.Sprintf("line %d: the quotes around the value of %q are part of it", number, key))
		}
		file.Values[key], setOn[key] = value, number
	}
	return file, nil
}

const useAKnownFormat = "write key=value lines, JSON, or YAML in a file whose name ends in .yaml"

// checkNotAnotherFormat refuses the lines of XML, INI, TOML, JSON, PEM and
// nested YAML. Any text at all is valid as properties, and these would give
// keys that mean nothing.
func checkNotAnotherFormat(text string) error {
	lines := strings.Split(text, "\n")
	parent := -1 // the setting before, if it could open a YAML block
	for at := 0; at < len(lines); at++ {
		if isBlankOrComment(lines[at]) {
			continue
		}
		line, last, err := logicalLine(lines, at)
		if err != nil {
			return err
		}
		if parent >= 0 && indent(lines[at]) > indent(lines[parent]) && !startsAssignment.MatchString(line) {
			return &lineError{parent + 1, "this is nested YAML, not properties: " + useAKnownFormat}
		}
		if strings.IndexAny(line, "<[{-") == 0 {
			return &lineError{at + 1, fmt.Sprintf("no key starts with %q, so this is not properties: %s", line[:1], useAKnownFormat)}
		}
		if parent = -1; opensYAMLBlock.MatchString(line) {
			parent = at
		}
		at = last
	}
	return nil
}

// logicalLine joins lines[first] with its continuations, and returns the index
// of the last line it took.
func logicalLine(lines []string, first int) (string, int, error) {
	var joined strings.Builder
	for at := first; ; at++ {
		padded := strings.TrimLeft(lines[at], blanks)
		line := strings.TrimRight(padded, blanks)
		if !endsInEscape(line) {
			return joined.String() + line, at, nil
		}
		line = line[:len(line)-1]
		next := at + 1
		for next < len(lines) && strings.Trim(lines[next], blanks) == "" {
			next++
		}
		hanging := next < len(lines) && indent(lines[next]) > indent(lines[first])
		adjacent := next < len(lines) && next == at+1
		switch hasPadding := len(padded) > len(line)+1; {
		case hanging:
		case !hasPadding && !adjacent:
			return joined.String() + line, at, nil
		case !hasPadding:
		case !adjacent || isBlankOrComment(lines[next]):
			return joined.String() + line + `\ `, at, nil
		case !startsSetting.MatchString(strings.TrimLeft(lines[next], blanks)):
		case at == first && strings.Index(line, "=") == len(strings.TrimRight(line, blanks))-1:
			return line + `\ `, at, nil // how Java writes a value that is one space
		default:
			return "", 0, &lineError{at + 1, `blanks follow the final backslash, so it is unclear whether the value goes on: ` +
				`remove them to continue it, or write \u0020 for a space`}
		}
		joined.WriteString(line)
		at = next - 1
	}
}

func indent(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }

func isBlankOrComment(line string) bool {
	line = strings.TrimLeft(line, blanks)
	return line == "" || line[0] == '#' || line[0] == '!'
}

func endsInEscape(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func splitSetting(line string) (key, value string, err error) {
	end, escaped := len(line), false
	for at, r := range line {
		if !escaped && strings.ContainsRune("=:"+blanks, r) {
			end = at
			break
		}
		escaped = !escaped && r == '\\'
	}
	value = strings.TrimLeft(line[end:], blanks)
	if value != "" && (value[0] == '=' || value[0] == ':') {
		value = strings.TrimLeft(value[1:], blanks)
	}
	if key, err = unescape(line[:end]); err != nil {
		return "", "", err
	}
	value, err = unescape(value)
	return key, value, err
}

// errBadEscape does not quote the text, which may be a secret.
var errBadEscape = errors.New(`\u must be followed by four hex digits: write \\ for a backslash`)

func unescape(text string) (string, error) {
	if !strings.Contains(text, `\`) {
		return text, nil
	}
	var units []uint16 // a character above U+FFFF is two escapes
	for {
		plain, rest, _ := strings.Cut(text, `\`)
		units = append(units, utf16.Encode([]rune(plain))...)
		if rest == "" {
			return string(utf16.Decode(units)), nil
		}
		r, size := utf8.DecodeRuneInString(rest)
		if control := strings.IndexRune("tnrf", r); control >= 0 {
			r = rune("\t\n\r\f"[control])
		}
		if r == 'u' {
			size = len("u0000")
			if len(rest) < size {
				return "", errBadEscape
			}
			unit, err := strconv.ParseUint(rest[1:size], 16, 16)
			if err != nil {
				return "", errBadEscape
			}
			units = append(units, uint16(unit))
		} else {
			units = utf16.AppendRune(units, r)
		}
		text = rest[size:]
	}
}
