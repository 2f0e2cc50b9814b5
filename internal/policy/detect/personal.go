package detect

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

const email, phone, card, iban = "email", "phone", "card", "iban"

// Personal finds e-mail addresses, phone numbers, card numbers and IBANs, in the order of their ends.
// No byte is read more than a few dozen times.
func Personal(text []byte) (matches []Match) {
	for at := 0; at < len(text); at++ {
		var m Match
		switch c := text[at]; {
		case c == '@':
			m = address(text, at)
		case c > 'Z' || c < '(':
			continue
		case classOf(c) == upper && at+2 < len(text) && classOf(text[at+2]) == digit && startsWord(text[:at]):
			m = account(text, at)
		case (classOf(c) == digit || c == '+' || c == '(') && startsNumber(text[:at]):
			m = numbered(text, at)
		}
		if m.Name != "" {
			matches, at = append(matches, m), m.End-1
			if flooded(matches, text) {
				break
			}
		}
	}
	return matches
}

// notDomains end the names of files and of systemd's units, such as logo@2x.png and getty@tty1.service.
var notDomains = strings.Fields("png jpg jpeg gif svg webp js mjs ts json css html tgz gz txt go patch " +
	"service socket timer mount automount slice scope device swap path target")

// inName reports whether text[at] is a digit, or all or part of a Latin letter.
func inName(text []byte, at int) bool {
	leads := func(c byte) bool { return c >= 0xc3 && c <= 0xc5 }
	return classOf(text[at]) != other || leads(text[at]) || at > 0 && leads(text[at-1])
}

func address(text []byte, at int) Match {
	start, end := at, at+1
	for start > max(at-64, 0) && (inName(text, start-1) || strings.IndexByte("._+-", text[start-1]) >= 0) {
		start--
	}
	if start > 0 && start < at && text[start-1] == '\\' { // JSON inside the text
		start++
		if text[start-1] == 'u' {
			start += 4
		}
	}
	for start < at && (!inName(text, start) || !utf8.RuneStart(text[start])) {
		start++
	}
	for end < min(at+255, len(text)) && (inName(text, end) || text[end] == '.' || text[end] == '-') {
		end++
	}
	for end < len(text) && !utf8.RuneStart(text[end]) && inName(text, end) {
		end++
	}
	domain := bytes.TrimRight(text[at+1:end], ".-")
	dot := bytes.LastIndexByte(domain, '.')
	top := domain[dot+1:]
	if start >= at || dot < 1 || len(top) < 2 || bytes.ContainsAny(top, "0123456789-") ||
		slices.Contains(notDomains, string(top)) {
		return Match{}
	}
	// A URL's user or password, or where ssh finds a repository.
	word := text[max(start-64, 0):start]
	if slash := bytes.LastIndex(word, []byte("://")); slash >= 0 && bytes.IndexFunc(word[slash+3:], func(r rune) bool {
		return r <= ' ' || r > '~' || r == '/' || r == '?'
	}) < 0 || string(text[start:at]) == "git" {
		return Match{}
	}
	return Match{start, at + 1 + len(domain), email}
}

// startsNumber rules out a fraction, and a part of a UUID or of base64.
func startsNumber(before []byte) bool {
	n := len(before)
	return startsWord(before) && (n < 2 || before[n-1] != '.' || classOf(before[n-2]) != digit)
}

func endsNumber(text []byte, end int) bool {
	goesOn := end+1 < len(text) && (text[end] == '.' && classOf(text[end+1]) == digit ||
		text[end] == '-' && classOf(text[end+1]) != other)
	return end == len(text) || classOf(text[end]) == other && text[end] != '_' && !goesOn
}

// numbered finds the longest phone or card number that starts at start.
func numbered(text []byte, start int) (m Match) {
	var shapeRoom, digitRoom [24]byte
	shape, digits := shapeRoom[:0], digitRoom[:0]
	for end := start + 1; end <= len(text) && len(shape) < len(shapeRoom); end++ {
		if len(shape) == 4 && len(digits) < 3 && shape[0] != '+' {
			break // a list of small numbers
		}
		c := text[end-1]
		if classOf(c) != digit {
			if len(shape) > 0 && (strings.IndexByte(" -.()", c) < 0 && (c != '/' || shape[0] != '+') ||
				shape[len(shape)-1] == c) {
				break
			}
			shape = append(shape, c)
			continue
		}
		shape, digits = append(shape, '0'), append(digits, c-'0')
		if len(digits) < 9 {
			continue
		}
		name := numberKind(shape, digits)
		if name == "" && len(digits) <= 12 && endsNumber(text, end) && calledPhone(text[:start]) {
			name = phone
		}
		if name != "" && (endsNumber(text, end) || name == phone && text[end] == 'x') { // an extension
			m = Match{start, end, name}
		}
	}
	return m
}

// calledPhone reports whether the last words say that a phone number follows.
func calledPhone(before []byte) bool {
	end := len(before)
	for least := max(end-8, 0); end > least && classOf(before[end-1]) == other; {
		end--
	}
	for _, label := range [...]string{"phone", "phone number", "phone_number", "phonenumber", "phone is",
		"phone number is",
		"mobile", "mobile number", "mobile_number", "tel", "fax", "cell", "call me at", "call me on", "call us at"} {
		if start := end - len(label); start >= 0 && before[start]|0x20 == label[0] &&
			bytes.EqualFold(before[start:end], []byte(label)) &&
			(len(label) > 4 || startsWord(before[:start])) {
			return true
		}
	}
	return false
}

func numberKind(shape, digits []byte) string {
	n := len(digits)
	if shape[0] == '+' {
		grouped := len(shape) > n+1
		if shape[1] == '0' && digits[0] != 0 && n <= 15 && (n >= 11 || grouped) && (digits[0] != 1 || n == 11) &&
			bytes.Count(shape, []byte(".")) != 1 {
			return phone
		}
		shape = shape[1:] // a line that a diff adds
	}
	switch string(shape) {
	case "(000) 000-0000", "(000)000-0000", "(000)-000-0000", "(000) 000 0000", "000-000-0000", "000.000.0000",
		"0-000-000-0000":
		if digits[n-10] != 0 { // North America
			return phone
		}
	case "0000 0000 0000 0000", "0000-0000-0000-0000", "0000.0000.0000.0000", "0000000000000000",
		"0000 0000 0000 0000 000",
		"0000 000000 00000", "0000-000000-00000", "0000 0000 0000 000", "0000-0000-0000-000", "000000000000000",
		"0000 000000 0000", "0000-000000-0000", "0000 0000 0000 00", "00000000000000":
		if issued(digits) && luhn(digits) {
			return card
		}
	}
	return ""
}

// issued reports whether a large card network has numbers of this start and length.
func issued(digits []byte) bool {
	lead := int(digits[0])*1000 + int(digits[1])*100 + int(digits[2])*10 + int(digits[3])
	within := func(low, high int) bool { return low <= lead && lead <= high }
	switch len(digits) {
	case 14:
		return within(3000, 3059) || within(3600, 3699) || within(3800, 3899)
	case 15:
		return within(3400, 3499) || within(3700, 3799)
	}
	return within(4000, 4999) || within(5100, 5599) || within(2221, 2720) || within(3528, 3589) ||
		lead == 6011 || within(6200, 6299) || within(6440, 6599)
}

func luhn(digits []byte) bool {
	sum := 0
	for i, d := range digits {
		if (len(digits)-i)%2 == 0 {
			d = d*2%10 + d/5
		}
		sum += int(d)
	}
	return sum%10 == 0
}

// ibanLengths is each country, and the length of its IBANs.
const ibanLengths = "AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BR29 BY28 CH21 CR22 CY28 CZ24 DE22 DK18 " +
	"DO28 EE20 EG29 ES24 FI18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 HR21 HU28 IE22 IL23 IQ23 IS26 IT27 JO30 " +
	"KW30 KZ20 LB28 LC32 LI21 LT20 LU20 LV21 MC27 MD24 ME22 MK19 MR27 MT31 MU30 NL18 NO15 PK24 PL28 PS29 PT25 " +
	"QA29 RO24 RS22 SA24 SC31 SE24 SI19 SK24 SM27 ST25 SV28 TL23 TN24 TR26 UA29 VA22 VG24 XK20"

func account(text []byte, start int) Match {
	country := strings.Index(ibanLengths, string(text[start:start+2]))
	if country < 0 || country%5 != 0 {
		return Match{}
	}
	length := int(ibanLengths[country+2]-'0')*10 + int(ibanLengths[country+3]-'0')
	characters, end := make([]byte, 0, 34), start
	for ; end < len(text) && len(characters) < length; end++ {
		if class := classOf(text[end]); class == digit || class == upper {
			characters = append(characters, text[end])
		} else if text[end] != ' ' || len(characters)%4 != 0 || text[end-1] == ' ' {
			break
		}
	}
	if len(characters) < length || !endsWord(text, end) {
		return Match{}
	}
	rest := 0
	for i := range characters {
		if c := characters[(i+4)%length]; c <= '9' {
			rest = (rest*10 + int(c-'0')) % 97
		} else {
			rest = (rest*100 + int(c-'A') + 10) % 97
		}
	}
	if rest != 1 {
		return Match{}
	}
	return Match{start, end, iban}
}
