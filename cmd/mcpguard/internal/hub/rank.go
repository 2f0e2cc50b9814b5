package hub

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// The weights of a tool's fields.
const (
	nameWeight        = 3
	serverWeight      = 2
	descriptionWeight = 1
	schemaWeight      = 0.4
	relatedWeight     = 0.9 // of a word that only means much the same as the query's
)

// BM25's saturation and length normalisation, at their usual values.
const k1, b = 1.2, 0.75

// searchable is the words of a tool's definition.
type searchable struct {
	public string
	fields [4][]string
}

var weights = [4]float64{nameWeight, serverWeight, descriptionWeight, schemaWeight}

// describeTool reads a definition. public is the name that a query may give exactly.
func describeTool(server, public string, definition mcp.Object) searchable {
	get := func(key string) string {
		text, _ := definition.Get(key).Text()
		return text
	}
	var schema strings.Builder
	describeSchema(&schema, definition.Get("inputSchema").Object(), 3)
	return searchable{
		public, [4][]string{
			words(get("name")), words(server), words(get("title") + " " + get("description")), words(schema.String()),
		},
	}
}

// describeSchema writes the names, descriptions and choices of the arguments.
func describeSchema(to *strings.Builder, schema mcp.Object, depth int) {
	if depth == 0 || schema.Raw == nil || to.Len() > limits.SearchText {
		return
	}
	for _, value := range append(schema.Get("enum").Items(), schema.Get("description")) {
		text, _ := value.Text()
		to.WriteString(text + " ")
	}
	for _, property := range schema.Get("properties").Object().Members {
		to.WriteString(property.Name() + " ")
		describeSchema(to, property.Object(), depth-1)
	}
	describeSchema(to, schema.Get("items").Object(), depth-1)
}

// rank returns the indexes of up to count tools that match, the best first. Ties keep their order.
func rank(query string, tools []searchable, count int) []int {
	index := newIndex(tools)
	scores := make([]float64, len(tools))
	for _, word := range spelledOut(query) {
		best := map[int]float64{} // a word counts once, by itself or by one that is related
		for _, term := range related()[word] {
			for i, frequency := range index[term] {
				best[i] = max(best[i], relatedWeight*frequency/(k1+frequency))
			}
		}
		// A related word is as rare as its whole group, or an odd synonym would outweigh the word itself.
		groupRarity, wordRarity := rarity(len(best), len(tools)), rarity(len(index[word]), len(tools))
		for i := range best {
			best[i] *= groupRarity
		}
		for i, frequency := range index[word] {
			best[i] = max(best[i], wordRarity*frequency/(k1+frequency))
		}
		for i, score := range best {
			scores[i] += score
		}
	}
	var ranked []int
	for i, tool := range tools {
		if tool.public == strings.TrimSpace(query) {
			scores[i] = math.Inf(1)
		}
		if scores[i] > 0 {
			ranked = append(ranked, i)
		}
	}
	slices.SortStableFunc(ranked, func(i, j int) int { return cmp.Compare(scores[j], scores[i]) })
	return ranked[:min(count, len(ranked))]
}

func rarity(found, among int) float64 {
	return math.Log(1 + (float64(among-found)+0.5)/(float64(found)+0.5))
}

// newIndex gives each word's weighted frequency in each tool that has it.
func newIndex(tools []searchable) map[string]map[int]float64 {
	var average [len(weights)]float64
	for _, tool := range tools {
		for f, field := range tool.fields {
			average[f] += float64(len(field)) / float64(len(tools))
		}
	}
	index := map[string]map[int]float64{}
	for i, tool := range tools {
		for f, field := range tool.fields {
			for _, word := range field {
				if index[word] == nil {
					index[word] = map[int]float64{}
				}
				index[word][i] += weights[f] / (1 - b + b*float64(len(field))/average[f])
			}
		}
	}
	return index
}

const filler = " a about all an and are as at be by can did do does for from has have how i in into is it its me my " +
	"of on or our s some that the there this to was were with "

// words splits prose and identifiers alike, drops what says nothing, and stems the rest.
func words(text string) (found []string) {
	notWord := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	add := func(word string) {
		word = strings.ToLower(word)
		if !strings.Contains(filler, " "+word+" ") {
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
		add(word[start:])
		if start > 0 { // GitHub is one word as well as two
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
	long := map[string]string{
		"pr": "pull request", "prs": "pull request", "mr": "merge request", "db": "database", "js": "javascript",
		"k8s": "kubernetes",
	}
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
