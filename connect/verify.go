package connect

import "context"

type verification struct {
	run    func(context.Context) error
	prefix string
}

// Verify adds a check that does I/O, such as logging in to a database. The worker
// runs it when a config that has no other problem is submitted or validated, and
// not when a task starts. It must return when ctx ends. Its error is put on the
// keys named by [Fault]; joined errors are put separately.
func (c *Config) Verify(rule func(ctx context.Context) error) {
	c.report.verifications = append(c.report.verifications, verification{rule, c.prefix})
}

// Verify runs the checks that were added by [Config.Verify], and returns their problems.
func (r Report) Verify(ctx context.Context) []Problem {
	var d declaration
	for _, v := range r.verifications {
		d.placeError(check{prefix: v.prefix}, v.run(ctx))
	}
	return d.report.Problems
}
