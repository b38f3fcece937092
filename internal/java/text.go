package java

import "strings"

// Trim drops spaces and control characters from both ends, as String.trim does.
func Trim(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' })
}

// SimpleName returns a class's name without its package.
func SimpleName(class string) string { return class[strings.LastIndexByte(class, '.')+1:] }
