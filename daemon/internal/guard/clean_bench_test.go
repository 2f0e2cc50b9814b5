package guard

import (
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/mcp"
)

// prose is the content of a JSON string of about n bytes, like a file that a tool returns.
func prose(n int, more ...string) string {
	words := append(strings.Fields(`the a of to and in is that for with when it not from each request server returns value error
		file user should before after between connection configuration default key token skip task func if else return nil := == { }
		items[i] ctx.Done() parseHeader(line) 42 2048 src/app/main.go https://example.com/docs?page=2 3f9a1c7 \"name\": café — \n \n \n\t \n\t\t`), more...)
	r := mathrand.New(mathrand.NewPCG(1, 2)) //nolint:gosec // repeatable
	var text strings.Builder
	for text.Len() < n {
		text.WriteString(words[r.IntN(len(words))] + " ")
	}
	return text.String()
}

func textResult(text string) []byte {
	return rpc(`"id":1,"result":{"content":[{"type":"text","text":"` + text + `"}]}`)
}

func withSecrets(count int) Redaction {
	r := Redaction{Secrets: new(mask.Set), Server: "s", Formats: true}
	for i := range count {
		r.Secrets.Add(strconv.Itoa(i), rand.Text())
	}
	return r
}

// fastest is the least time that work took, which a busy machine disturbs least.
func fastest(least time.Duration, work func()) time.Duration {
	start := time.Now()
	work()
	if took := time.Since(start); least == 0 || took < least {
		return took
	}
	return least
}

// BenchmarkResult reports the fastest Redact of 1 MiB, and that over the fastest parse of the same message.
func BenchmarkResult(b *testing.B) {
	one, personal := withSecrets(1), withSecrets(1)
	personal.PII = true
	for _, c := range []struct {
		name, text string
		r          Redaction
	}{
		{"clean", prose(1 << 20), one},
		{"1000 secrets", prose(1 << 20), withSecrets(1000)},
		{"escaped by Python", strings.NewReplacer("é", `\u00e9`, "—", `\u2014`).Replace(prose(1 << 20)), one},
		{"Chinese escaped by Python", strings.Repeat(`\u4e16\u754c\uff0c`, 1<<20/18), one},
		{"escaped by Go", prose(1<<20, `\u003cdiv\u003e`, `\u0026\u0026`), one},
		{"one key", prose(1<<20) + forgeToken(), one},
		{"pii", prose(1 << 20), personal},
	} {
		b.Run(c.name, func(b *testing.B) {
			var parsing, redacting time.Duration
			var message *mcp.Message
			raw := textResult(c.text)
			for b.Loop() {
				parsing = fastest(parsing, func() { message, _ = mcp.Parse(raw) })
				redacting = fastest(redacting, func() { _, _, _ = Redact(message, mcp.MethodCallTool, c.r) })
			}
			b.ReportMetric(redacting.Seconds()*1000, "ms")
			b.ReportMetric(float64(redacting)/float64(parsing), "redact/parse")
		})
	}
}

func BenchmarkSmall(b *testing.B) {
	r, arguments := withSecrets(3), []byte(`{"path":"src/app/main.go","head":40,"encoding":"utf-8"}`)
	message, _ := mcp.Parse(textResult(prose(100)))
	for name, step := range map[string]func(){
		"Inspect": func() { Inspect(arguments, r) },
		"ForLog":  func() { ForLog(arguments, r) },
		"Redact":  func() { _, _, _ = Redact(message, mcp.MethodCallTool, r) },
	} {
		b.Run(name, func(b *testing.B) {
			var least time.Duration
			for b.Loop() {
				least = fastest(least, func() {
					for range 100 {
						step()
					}
				})
			}
			b.ReportMetric(float64(least)/100, "ns/call")
		})
	}
}

// BenchmarkHostile reports the cost of a byte at 1 MiB over its cost at 128 KiB: near 1 if linear.
func BenchmarkHostile(b *testing.B) {
	r := withSecrets(1)
	r.PII, r.Remember = true, true
	begin, end := "-----BEGIN PRIVATE"+" KEY-----", "-----END PRIVATE"+" KEY-----"
	for i, unit := range []string{
		"@", "a@", "a@b.", "1", "1 ", "+1 ", "DE89 ", "://", "://a:", "://a:bcdefg@h ", "sk-", " sk-proj-", "eyJ-", " eyJ" + strings.Repeat("a", 40) + ".",
		begin, begin + strings.Repeat("a", 60), end, strings.Repeat("a", 60) + " " + end, "secret_access_key= ", forgeToken() + " ", "a@b.cc ",
		"token=", "A_PASS=q7w3e9r1t5 ", `pass=\"`, "password: a\\n", ":AA", "SK0",
		"![", "![a](//a/=", `\u003cimg `, "ignore all ", "ignore a", "mcpguard ", mask.Opening, `\udb40\udc41`, `a\udb40\udc41`, "🏴\U000e0067", `\u0061`, `\/`,
	} {
		b.Run(fmt.Sprintf("%d %.12s", i, unit), func(b *testing.B) {
			var cost [2]time.Duration
			for b.Loop() {
				for i, size := range []int{128 << 10, 1 << 20} {
					message, _ := mcp.Parse(textResult(strings.Repeat(unit, size/len(unit))))
					cost[i] = fastest(cost[i], func() {
						_, _, _ = Redact(message, mcp.MethodCallTool, r)
						Inspect(Unmask(message.Result.Raw, r), r)
					})
				}
			}
			b.ReportMetric(cost[1].Seconds()*1000, "ms/MiB")
			b.ReportMetric(float64(cost[1])/float64(cost[0])/8, "large/small")
		})
	}
}

func forgeToken() string { return "gh" + "p_" + (rand.Text() + rand.Text())[:36] }
