package shape

import "strings"

// A rule finds one kind of credential by a prefix of three bytes or more.
type rule struct {
	prefix string
	// find is given the text and the start and end of the prefix in it. It
	// must decide within lookahead bytes.
	find func(s []byte, from, to int) span
}

var rules = func() (all []rule) {
	add := func(find func([]byte, int, int) span, prefixes ...string) {
		for _, prefix := range prefixes {
			all = append(all, rule{prefix, find})
		}
	}
	add(token{body: upperDigits, least: 16, exact: true}.find, "AKIA", "ASIA")        // AWS
	add(token{body: base64Std, least: 100}.find, "ABSKQmVkcm9ja", "IQoJb3JpZ2lu")     // Bedrock, AWS sessions
	add(token{body: base64URL, least: 35, word: true}.find, "AIza")                   // Google
	add(token{body: dotted, least: 20}.find, "ya29.", "GOCSPX-")                      // Google OAuth
	add(token{body: alnum, least: 12, word: true, random: true}.find, "LTAI", "AKID") // Alibaba, Tencent
	add(token{body: snake, least: 30, solid: true}.find, "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_")
	add(token{body: dotted, least: 20, word: true}.find, "glpat-", "gldt-", "glrt-", "glptt-") // GitLab
	add(token{body: base64URL, least: 10, random: true}.find,                                  // Slack
		"xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxe-", "xoxc-", "xapp-")
	add(token{body: alnum, least: 16, word: true}.find, "sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_") // Stripe
	add(token{body: base64URL, least: 20, word: true}.find, "sk-ant-", "sk-proj-", "sk-svcacct-", "sk-admin-", "sk-or-")
	add(token{body: base64URL, least: 20, word: true, solid: true}.find, "sk-") // OpenAI, DeepSeek and others
	add(token{body: alnum, least: 32, word: true}.find,
		"hf_", "gsk_", "xai-", "pplx-", "r8_", // Hugging Face, Groq, xAI, Perplexity, Replicate
		"npm_", "rubygems_", "dop_v1_", "doo_v1_", "dor_v1_", // npm, RubyGems, DigitalOcean
		"shpat_", "shpss_", "shpca_", "shppa_", "lin_api_", "ntn_", "sbp_", // Shopify, Linear, Notion, Supabase
		"AGE-SECRET-KEY-", "dp.pt.") // age, Doppler
	add(token{body: hexDigits, least: 32, word: true, exact: true}.find, "dapi", "key-") // Databricks, Mailgun
	add(token{body: base64URL, least: 22, word: true, solid: true}.find,
		"pypi-AgE", "dckr_pat_", "hvs.", "hvb.", "tskey-", "glsa_", // PyPI, Docker, Vault, Tailscale, Grafana
		"sq0atp-", "sq0csp-", "PMAK-", "figd_", "sb_secret_", "nvapi-", "tvly-") // Square, Postman, Figma, Supabase, NVIDIA, Tavily
	add(token{body: base64Any, least: 50, word: true}.find, "ATATT3", "sntrys_", "sntryu_", "glc_") // Atlassian, Sentry, Grafana
	add(token{body: dotted, least: 60, word: true, random: true}.find, "SG.")                       // SendGrid
	add(token{body: urlPath, least: 30, random: true, keepPrefix: true}.find,
		"hooks.slack.com/services/", "discord.com/api/webhooks/", "discordapp.com/api/webhooks/")
	add(token{body: percent, least: 40, word: true, random: true, keepPrefix: true}.find, "sig=") // Azure SAS
	add(token{body: base64URL, least: 33, exact: true, random: true}.find, ":AA")                 // Telegram
	add(findJWT, "eyJ")
	add(findPrivateKey, "-----BEGIN ")
	add(findURLPassword, "://", `:\/\/`)
	add(findBearer, spellings("bearer ")...)
	add(findBasic, spellings("basic ")...)
	for _, word := range []string{"key", "token", "secret", "password", "passwd", "authorization", "key-data"} {
		add(findLabelled, spellings(word)...)
	}
	return all
}()

func spellings(word string) []string {
	return []string{word, strings.ToUpper(word[:1]) + word[1:], strings.ToUpper(word)}
}

var rulesByFirstByte = func() (table [256][]rule) {
	for _, r := range rules {
		table[r.prefix[0]] = append(table[r.prefix[0]], r)
	}
	return table
}()

// A label is the end of a name, such as a member's or a variable's, that says
// its value is a credential. Bare "key" and "token" are not among them: they
// name ids and page cursors.
type label struct {
	name   string // in lower case, without separators
	body   *charset
	least  int
	scheme bool // a word such as Bearer may come first
}

var labels = []label{
	{name: "authorization", body: token68, least: 8, scheme: true},
	{name: "password", body: password, least: 8},
	{name: "passwd", body: password, least: 8},
	{name: "secret", body: token68, least: 16},
	{name: "apikey", body: token68, least: 16},
	{name: "accesskey", body: token68, least: 16},
	{name: "accountkey", body: token68, least: 16},
	{name: "secretkey", body: token68, least: 16},
	{name: "privatekey", body: token68, least: 16},
	{name: "clientkeydata", body: token68, least: 16},
	{name: "accesstoken", body: token68, least: 16},
	{name: "apitoken", body: token68, least: 16},
	{name: "authtoken", body: token68, least: 16},
	{name: "refreshtoken", body: token68, least: 16},
	{name: "sessiontoken", body: token68, least: 16},
}

// A charset is a set of bytes.
type charset [256]bool

const (
	digitChars = "0123456789"
	upperChars = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	lowerChars = "abcdefghijklmnopqrstuvwxyz"
	alnumChars = digitChars + upperChars + lowerChars
)

var (
	digits      = charsetOf(digitChars)
	uppers      = charsetOf(upperChars)
	lowers      = charsetOf(lowerChars)
	letters     = charsetOf(upperChars + lowerChars)
	upperDigits = charsetOf(upperChars + digitChars)
	hexDigits   = charsetOf(digitChars + "abcdefABCDEF")
	alnum       = charsetOf(alnumChars)
	snake       = charsetOf(alnumChars + "_")
	base64Std   = charsetOf(alnumChars + "+/=")
	base64URL   = charsetOf(alnumChars + "-_")
	base64Any   = charsetOf(alnumChars + "+/=-_")
	dotted      = charsetOf(alnumChars + "-_.")
	urlPath     = charsetOf(alnumChars + "-_/")
	percent     = charsetOf(alnumChars + "%+/=")
	token68     = charsetOf(alnumChars + "-_.~+/=%|")
	password    = charsetOf(alnumChars + "-_.~+/=%|!@#$^*?")
	userinfo    = charsetOf(alnumChars + "-_.~+=%!@$^*&(),;:|{}")
	padding     = charsetOf(" \t\"'\\")
)

func charsetOf(chars string) *charset {
	set := new(charset)
	for _, c := range []byte(chars) {
		set[c] = true
	}
	return set
}

// skip returns the end of the run of the set's bytes at s[i], reading at most
// so many.
func (set *charset) skip(s []byte, i, most int) int {
	for end := min(len(s), i+most); i < end && set[s[i]]; {
		i++
	}
	return i
}
