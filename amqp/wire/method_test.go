package wire

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// randomize sets every exported field, so one left out of a field list shows.
func randomize(v reflect.Value, rng *rand.Rand) {
	text := strings.Repeat("x", 1+rng.IntN(MaxShortString))
	switch {
	case !v.CanSet():
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			randomize(v.Field(i), rng)
		}
	case v.Type() == reflect.TypeFor[Table]():
		v.SetBytes(Table{}.Append("name", TextValue(text)))
	case v.Kind() == reflect.Slice:
		v.SetBytes([]byte(text))
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		v.SetBool(rng.IntN(2) == 0)
	default:
		v.SetUint(rng.Uint64())
	}
}

func payloadOf(frame []byte) []byte { return frame[frameHeadBytes : len(frame)-1] }

func randomMethod(id MethodID, rng *rand.Rand) Method {
	m := methods[id].blank()
	randomize(reflect.ValueOf(m).Elem(), rng)
	return m
}

func TestEveryMethodSurvivesARoundTripAndNoTruncation(t *testing.T) {
	for id := range methods {
		rng := rand.New(rand.NewPCG(1, uint64(id)))
		for range 12 {
			m := randomMethod(id, rng)
			same(t, m.ID(), id)
			payload := payloadOf(AppendMethod(nil, 1, m))
			got, err := ParseMethod(payload)
			must(t, err)
			same(t, got, m)
			for n := range payload {
				if _, err := ParseMethod(payload[:n]); codeOf(err) != FrameError {
					t.Fatalf("%s cut to %d of %d bytes: %v", id, n, len(payload), err)
				}
			}
		}
	}
}

func TestHotMethodsAgreeWithTheGeneralCodec(t *testing.T) {
	type hotMethod interface {
		Method
		Decode([]byte) error
		AppendFrame([]byte, uint16) []byte
	}
	for _, m := range []hotMethod{new(BasicPublish), new(BasicDeliver), new(BasicAck), new(BasicNack), new(BasicReject)} {
		want := randomMethod(m.ID(), rand.New(rand.NewPCG(2, 2)))
		frame := AppendMethod(nil, 9, want)
		must(t, m.Decode(payloadOf(frame)))
		same[Method](t, m, want)
		same(t, m.AppendFrame([]byte("before"), 9), append([]byte("before"), frame...))
	}
}

func TestBadMethodsAreRefusedByName(t *testing.T) {
	_, err := ParseMethod([]byte{0, 60, 0, 99})
	same(t, err.Error(), "COMMAND_INVALID - unknown method 99 of class 60")
	_, err = ParseMethod(payloadOf(AppendMethod(nil, 1, &QueueDeclare{Arguments: Table("\x03ttlU\x00\x01")})))
	same(t, err.Error(), "SYNTAX_ERROR - field 'ttl' has the unknown type 'U'")
}

func TestErrorLevels(t *testing.T) {
	for code, connection := range map[Code]bool{ContentTooLarge: false, ConnectionForced: true, InvalidPath: true, AccessRefused: false, PreconditionFailed: false, FrameError: true} {
		same(t, Errorf(code, "").Connection, connection)
	}
}

func TestReplyTextIsShortAndValid(t *testing.T) {
	for _, name := range []string{strings.Repeat("é", 200), "a" + strings.Repeat("é", 200), strings.Repeat("😀", 99), strings.Repeat("\xff", 200)} {
		text := Errorf(NotFound, "no queue '%s'", name).ReplyText()
		if len(text) > MaxShortString || len(text) <= MaxShortString-utf8.UTFMax || !utf8.ValidString(text) || !strings.HasPrefix(text, "NOT_FOUND - no queue") {
			t.Errorf("%d bytes: %q", len(text), text)
		}
	}
}
