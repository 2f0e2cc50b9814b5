//go:build unix

package e2e

import "testing"

func TestHalfAnAnswerIsAnUnknownOutcome(t *testing.T) {
	whole := result(1, done)
	for name, last := range map[string]string{"half": whole[:len(whole)-9], "whole, with no newline": whole} {
		t.Run(name, func(t *testing.T) {
			e, s := newWorld(t).open("t")
			pass(e.peer, s.peer, call(1, "t"))
			s.print("stdout", last)
			s.send("!exit")
			if last == whole {
				e.expect(whole)
			} else {
				e.refusal(1, "outcome_unknown")
			}
		})
	}
}
