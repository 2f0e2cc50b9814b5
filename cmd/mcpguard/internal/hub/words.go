package hub

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const filler = " a about all an and are as at be by can did do does for from has have how i in into is it its me my of on or our s some that the there this to was were with "

// words splits prose and identifiers alike, drops what says nothing, and stems the rest.
func words(text string) (found []string) {
	notWord := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	add := func(word string) {
		if word = strings.ToLower(word); !strings.Contains(filler, " "+word+" ") {
			found = append(found, stem(word))
		}
	}
	for word := range strings.FieldsFuncSeq(text[:min(len(text), limits.SearchText)], notWord) {
		start, lower := 0, false
		for at, r := range word {
			if lower && unicode.IsUpper(r) || at > start && unicode.Is(unicode.Han, r) {
				add(word[start:at])
				start = at
			}
			lower = unicode.IsLower(r)
		}
		if add(word[start:]); start > 0 { // GitHub is one word as well as two
			add(word)
		}
	}
	return found
}

// stem takes off the commonest English endings. The result need not be a word.
func stem(word string) string {
	for _, endings := range [][]string{{"ies", "s"}, {"ing", "ied", "ed", "ion", "ly"}, {"e", "y"}} {
		for _, ending := range endings {
			if rest, cut := strings.CutSuffix(word, ending); cut && len(rest) >= 3 && !strings.HasSuffix(word, "ss") {
				word = rest
				break
			}
		}
	}
	if last := len(word) - 1; last >= 3 && word[last] == word[last-1] {
		return word[:last]
	}
	return word
}

// spelledOut is a query's distinct words, with the long form of each abbreviation.
func spelledOut(query string) []string {
	long := map[string]string{"pr": "pull request", "prs": "pull request", "mr": "merge request", "db": "database", "js": "javascript", "k8s": "kubernetes"}
	asked := words(query)
	for _, word := range asked {
		asked = append(asked, words(long[word])...)
	}
	slices.Sort(asked)
	return slices.Compact(asked)
}

// thesaurus has a line for each group of words that tools and people use for one thing.
const thesaurus = `
create make new add start open generate
get read show view see fetch retrieve load display print
list show which what enumerate
search find look lookup locate query filter
update edit change modify patch set replace
delete remove forget erase drop clear
write save store
send post
append add insert
navigate go visit browse
url website site link
file disk
copy fork clone duplicate
everything entire whole
place nearby location
http network
run execute evaluate
close quit exit stop
directory folder dir
repository repo
image picture photo screenshot
user person people member who account
issue bug ticket
`

var related = sync.OnceValue(func() map[string][]string {
	groups := map[string][]string{}
	for line := range strings.Lines(thesaurus) {
		group := words(line)
		for _, word := range group {
			groups[word] = slices.Concat(groups[word], group)
		}
	}
	return groups
})
