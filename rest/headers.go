package rest

import (
	"encoding/csv"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// headerRule is one item of response.http.headers.config.
type headerRule struct {
	name, value string
	add, isDate bool
	fromNow     time.Duration
}

var errHeaderRule = errors.New(`write each item as "set Name: value" or "add Name: value", or with setDate or addDate and milliseconds from now`)

func parseHeaderRules(text string) ([]headerRule, error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.TrimLeadingSpace, reader.LazyQuotes, reader.FieldsPerRecord = true, true, -1
	lines, err := reader.ReadAll()
	if err != nil {
		return nil, errHeaderRule
	}
	var rules []headerRule
	for _, items := range lines {
		for _, item := range items {
			rule, err := parseHeaderRule(item)
			if err != nil {
				return nil, err
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

func parseHeaderRule(item string) (headerRule, error) {
	action, header, _ := strings.Cut(strings.TrimSpace(item), " ")
	name, value, _ := strings.Cut(header, ":")
	action, isDate := strings.CutSuffix(strings.ToLower(action), "date")
	rule := headerRule{name: strings.TrimSpace(name), value: strings.TrimSpace(value), add: action == "add", isDate: isDate}
	ms, err := strconv.ParseInt(rule.value, 10, 43) // the most that fits a Duration
	rule.fromNow = time.Duration(ms) * time.Millisecond
	if action != "set" && action != "add" || isDate && err != nil || rule.value == "" ||
		!httpguts.ValidHeaderFieldName(rule.name) || !httpguts.ValidHeaderFieldValue(rule.value) {
		return rule, errHeaderRule
	}
	return rule, nil
}

func (a *api) addHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, rule := range a.headers {
			if rule.isDate {
				rule.value = time.Now().Add(rule.fromNow).UTC().Format(http.TimeFormat)
			}
			if !rule.add {
				w.Header().Del(rule.name)
			}
			w.Header().Add(rule.name, rule.value)
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		next.ServeHTTP(w, r)
	})
}
