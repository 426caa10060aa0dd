package markup_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolgate/toolgate/internal/markup"
)

func TestWholeTokens(t *testing.T) {
	for _, token := range []string{
		"<｜tool▁calls▁begin｜>", "<｜tool▁sep｜>", "<｜User｜>", "<| tool▁sep |>", "<｜｜tool▁sep｜｜>",
		"<｜DSML｜function_calls>", "<｜DSML｜tool_calls>", `<｜DSML｜invoke name="f">`, "</｜DSML｜parameter>",
		`<｜DSML｜parameter name="a" string="true">`, "</｜DSML｜ parameter>", "<｜｜DSML｜｜tool_calls>",
		"</|DSML|invoke>", "< | DSML | tool_calls>", "</ | | DSML | | invoke>", "｜DSML｜",
		"<|im_start|>", "<| im_end |>", "<|eot_id|>", "<|call|>", "<|reserved_special_token_12|>",
		"<|tool_call>", "<tool_call|>", `<|"|>`, "<tool_call>", "</tool_call>", "</think>", "<start_of_turn>",
		"<function=send_mail>", "<parameter=to>", "</minimax:tool_call>", "<<SYS>>", "<</SYS>>", "[TOOL_CALLS]", "[/INST]",
	} {
		assert.True(t, markup.EndsWith("make test"+token), token)
		assert.True(t, markup.EndsWith(token+" \n"), token)
		assert.False(t, markup.EndsWith("The "+token+" tag ends a value."), token)
		assert.Contains(t, markup.Openers, token[:1])

		at := markup.NameAt(token)
		assert.Positive(t, at, token)
		broken := token[:at] + "[x y]" + token[at:]
		for i := range len(broken) {
			assert.Zero(t, markup.NameAt(broken[i:]), broken)
		}
	}
}

func TestTokensCutShort(t *testing.T) {
	for token, least := range map[string]string{
		"</｜DSML｜parameter>":                         "</｜",
		`<｜DSML｜parameter name="a b" string="true">`: "<｜",
		"<｜tool▁call▁end｜>":                          "<｜",
		"</|DSML|parameter>":                         "</|DS",
		"<|im_end|>":                                 "<|im_",
		"<|endoftext|>":                              "<|endoft",
		"</tool_call>":                               "</tool_",
		"[TOOL_CALLS]":                               "[TOOL_",
	} {
		for i := range token {
			if i >= len(least) {
				assert.True(t, markup.EndsWith("ls"+token[:i]), token[:i])
			}
		}
	}
}

func TestOrdinaryText(t *testing.T) {
	for _, text := range []string{
		"", "<", "</", "[", "a <", "<p>hi</p>", "<s>old</s>", "<parameter>1</parameter>", "</function>", "</invoke>",
		`<parameter name="a">`, "<tool>", "<tool_name>", "<br/>", "<thinking>", "sort <tool", "wc <function_list",
		"cat <<EOF", "cat <<SYS", "a || b", "diff <(a) <(b)", "cmd [OPTIONS] [ARGS]", "[INFO]", "x[i]",
		"p <|> q", "p <|>", "f <| x |> g", "f <| x |>", "f <|", "f <|x", "f <|| (a, b)", "f <| tool_call", "f <|end",
		"A <|-- B", "a < b | c >", "| DSML | x |", "東京｜大阪", "ニュース｜", "a < think>", strings.Repeat("<|", 500),
	} {
		assert.False(t, markup.EndsWith(text), text)
		for i := range len(text) {
			assert.Zero(t, markup.NameAt(text[i:]), text)
		}
	}
}
