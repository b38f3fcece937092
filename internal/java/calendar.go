package java

import "time"

// MillisPerDay is the length of a day in UTC.
const MillisPerDay = 24 * 60 * 60 * 1000

// Days count from 1970-01-01. Java's calendar is Julian before 1582-10-15.
const (
	firstGregorianDay = -141427
	julianMarchOfZero = -719470 // 1 March of the Julian year 0
	daysInFourYears   = 4*365 + 1
)

// SplitDay splits epoch milliseconds into a day and the milliseconds since its midnight.
func SplitDay(millis int64) (day, ofDay int64) { return floorDivide(millis, MillisPerDay) }

func floorDivide(n, by int64) (quotient, remainder int64) {
	if quotient, remainder = n/by, n%by; remainder < 0 {
		return quotient - 1, remainder + by
	}
	return quotient, remainder
}

// dateOf returns a day's date. The year before 1 is 0.
func dateOf(day int64) (year, month, dayOfMonth int64) {
	if day >= firstGregorianDay {
		y, m, d := time.Unix(day*86400, 0).UTC().Date()
		return int64(y), int64(m), int64(d)
	}
	// Any four Julian years from March 0 on look like those from March 2000 on.
	cycles, rest := floorDivide(day-julianMarchOfZero, daysInFourYears)
	y, m, d := time.Date(2000, time.March, 1+int(rest), 0, 0, 0, 0, time.UTC).Date()
	return cycles*4 + int64(y-2000), int64(m), int64(d)
}

// dayOf is the inverse of dateOf. Months and days out of range roll over.
func dayOf(year, month, dayOfMonth int64) int64 {
	years, month := floorDivide(month-1, 12)
	year += years
	gregorian := func(year int64) int64 {
		return time.Date(int(year), time.Month(month+1), int(dayOfMonth), 0, 0, 0, 0, time.UTC).Unix() / 86400
	}
	if day := gregorian(year); day >= firstGregorianDay {
		return day
	}
	const marchOf2000 = 11017
	cycles, rest := floorDivide(year, 4)
	return julianMarchOfZero + cycles*daysInFourYears + gregorian(2000+rest) - marchOf2000
}

// weekday is 0 for Sunday, which starts a week in Java's US locale.
func weekday(day int64) int64 {
	_, n := floorDivide(day+4, 7)
	return n
}

func weekStart(day int64) int64 { return day - weekday(day) }

// weekOf numbers weeks so that the one holding 1 January is the first.
func weekOf(day int64) (year, week int64) {
	saturday := weekStart(day) + 6
	year, _, _ = dateOf(saturday)
	return year, (saturday-dayOf(year, 1, 1))/7 + 1
}
