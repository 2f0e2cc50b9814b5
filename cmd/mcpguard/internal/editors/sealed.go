package editors

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
)

// Secret is a secret that an undo record refers to.
type Secret struct {
	Name string
	Form string `json:",omitempty"` // how the entry spelled it, in the caller's own words
}

// Spelling is one place where an entry has a secret.
type Spelling struct {
	Secret
	Text string // as it is written there
	Lead string // what is before it in its string
	Key  string // of that string, or the string before it in a list
}

// marker stands for a record's secret of that index. No entry that can be wrapped has a NUL.
func marker(index int) string { return "\x00" + string(rune(0x100000+index)) } //nolint:gosec // a record is 64 KiB

// inQuotes is text as a string of JSON or TOML usually has it.
func inQuotes(text string) string {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) //nolint:errchkjson // a string always encodes
	return quoted.String()[1 : quoted.Len()-2]
}

// Seal takes the secrets out of an undo record, so that the keystore's own item is the only copy of each.
func Seal(undo []byte, spellings []Spelling) ([]byte, error) {
	record, err := decodeUndo(undo)
	if err != nil {
		return nil, err
	}
	record.Version = undoVersion
	spellings = slices.Clone(spellings)
	slices.SortStableFunc(spellings, func(a, b Spelling) int { return cmp.Compare(len(b.Text), len(a.Text)) })
	first := len(record.Secrets)
	for _, s := range spellings {
		record.Secrets = append(record.Secrets, s.Secret)
	}
	// Each by its place first: two secrets may have one value, and an ordinary one may be a user's name too.
	for i, s := range spellings {
		record.markPlace(s, marker(first+i))
	}
	for i, s := range spellings {
		if inKeys, _ := record.count(marker(first + i)); inKeys == 0 || mask.Distinctive(s.Text) {
			record.replace(s.Text, marker(first+i))
		}
	}
	if inKeys, inText := record.count("\x00"); inText < inKeys { // the text has one in an unusual spelling
		record.Patches = nil
	}
	return record.encode()
}

func (r *undoRecord) markPlace(s Spelling, marker string) {
	r.Before = eachString(r.Before, "", func(key, text string) string {
		if s.Lead != "" {
			return strings.ReplaceAll(text, s.Lead+s.Text, s.Lead+marker)
		}
		if rest, starts := strings.CutPrefix(text, s.Text); starts && key == s.Key {
			return marker + rest
		}
		return text
	}).(table)
	leads := []string{inQuotes(s.Lead)}
	if s.Lead == "" {
		leads = []string{`"`, "'"}
	}
	for i := range r.Patches {
		for _, lead := range leads {
			r.Patches[i].Before = strings.ReplaceAll(r.Patches[i].Before, lead+inQuotes(s.Text), lead+marker)
		}
	}
}

func (r *undoRecord) replace(old, with string) {
	r.Before = eachString(r.Before, "", func(_, text string) string {
		return strings.ReplaceAll(text, old, with)
	}).(table)
	for i := range r.Patches {
		r.Patches[i].Before = strings.ReplaceAll(r.Patches[i].Before, inQuotes(old), with)
	}
}

func (r *undoRecord) count(part string) (inKeys, inText int) {
	eachString(r.Before, "", func(_, text string) string {
		inKeys += strings.Count(text, part)
		return text
	})
	for _, patch := range r.Patches {
		inText += strings.Count(patch.Before, part)
	}
	return inKeys, inText
}

// unseal puts a value in the place of each secret.
func (r *undoRecord) unseal(spell func(Secret) (string, error)) error {
	var plain, quoted []string
	for i, secret := range r.Secrets {
		text, err := spell(secret)
		if err != nil {
			return err
		}
		plain, quoted = append(plain, marker(i), text), append(quoted, marker(i), inQuotes(text))
	}
	inKeys, inText := strings.NewReplacer(plain...), strings.NewReplacer(quoted...)
	r.Before = eachString(r.Before, "", func(_, text string) string { return inKeys.Replace(text) }).(table)
	for i := range r.Patches {
		r.Patches[i].Before = inText.Replace(r.Patches[i].Before)
	}
	return nil
}

// eachString is a copy of value with each string changed.
func eachString(value any, key string, change func(key, text string) string) any {
	switch value := value.(type) {
	case string:
		return change(key, value)
	case table:
		changed := maps.Clone(value)
		for key, member := range value {
			changed[key] = eachString(member, key, change)
		}
		return changed
	case []any:
		changed, before := slices.Clone(value), ""
		for i, item := range value {
			changed[i] = eachString(item, before, change)
			before, _ = item.(string)
		}
		return changed
	}
	return value
}

// Original is the launch that a record which is not sealed would put back. It needs no file.
func Original(p Place, editorName string, undo []byte) (*Entry, error) {
	record, err := decodeUndo(undo)
	if err != nil {
		return nil, err
	}
	f := Open(p, editorName, "", "")
	if f.editor == nil {
		return nil, f.Err
	}
	text, err := json.Marshal(table{record.Name: record.Before})
	if err != nil {
		return nil, err
	}
	doc, err := parseJSON(text)
	if err != nil {
		return nil, err
	}
	return f.readEntry(doc, "", []string{record.Name}), nil
}
