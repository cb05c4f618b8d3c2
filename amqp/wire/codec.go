package wire

import "slices"

// codec moves a method's fields to or from their encoding, so that one list of
// fields serves both directions.
type codec struct {
	buf      []byte // the output so far, or the input left
	decoding bool
	err      error
}

// zeros stands in for missing input, so that field lists need no error checks.
var zeros [8]byte

// take consumes a number of up to eight bytes.
func (c *codec) take(n int) []byte {
	if b := c.takeBytes(uint32(n)); c.err == nil {
		return b
	}
	return zeros[:n]
}

func (c *codec) takeBytes(n uint32) []byte {
	if c.err != nil {
		return nil
	}
	if uint64(n) > uint64(len(c.buf)) {
		c.err = Errorf(FrameError, "method frame is cut short")
		return nil
	}
	b := c.buf[:n:n]
	c.buf = c.buf[n:]
	return b
}

func (c *codec) octet(v *uint8) {
	if c.decoding {
		*v = c.take(1)[0]
	} else {
		c.buf = append(c.buf, *v)
	}
}

func (c *codec) short(v *uint16) {
	if c.decoding {
		*v = be.Uint16(c.take(2))
	} else {
		c.buf = be.AppendUint16(c.buf, *v)
	}
}

func (c *codec) long(v *uint32) {
	if c.decoding {
		*v = be.Uint32(c.take(4))
	} else {
		c.buf = be.AppendUint32(c.buf, *v)
	}
}

func (c *codec) longLong(v *uint64) {
	if c.decoding {
		*v = be.Uint64(c.take(8))
	} else {
		c.buf = be.AppendUint64(c.buf, *v)
	}
}

// bits packs neighbouring flags into one octet, the first in its lowest bit.
func (c *codec) bits(flags ...*bool) {
	var packed uint8
	for i, flag := range flags {
		if *flag {
			packed |= 1 << i
		}
	}
	c.octet(&packed)
	if c.decoding {
		for i, flag := range flags {
			*flag = packed&(1<<i) != 0
		}
	}
}

func (c *codec) shortBytes(v *[]byte) {
	if c.decoding {
		*v = c.takeBytes(uint32(c.take(1)[0]))
	} else {
		c.buf = appendShort(c.buf, *v)
	}
}

func (c *codec) shortString(v *string) {
	if !c.decoding {
		c.buf = appendShort(c.buf, *v)
	} else if b := c.takeBytes(uint32(c.take(1)[0])); *v != string(b) {
		// A method that is decoded into again and again keeps an unchanged string.
		*v = string(b)
	}
}

func (c *codec) longString(v *string) {
	if c.decoding {
		*v = string(c.takeBytes(be.Uint32(c.take(4))))
	} else {
		c.buf = appendLong(c.buf, *v)
	}
}

func (c *codec) table(v *Table) {
	if !c.decoding {
		c.buf = appendLong(c.buf, *v)
		return
	}
	*v = nil
	if b := c.takeBytes(be.Uint32(c.take(4))); len(b) > 0 {
		*v = slices.Clone(b)
		c.err = v.Validate()
	}
}

// Reserved fields are written as zero and ignored when read.
func (c *codec) reservedShort()  { c.short(new(uint16)) }
func (c *codec) reservedString() { c.shortBytes(new([]byte)) }

// appendShort cuts what is too long, rather than corrupt the stream.
func appendShort[S ~string | ~[]byte](dst []byte, s S) []byte {
	n := min(len(s), MaxShortString)
	return append(append(dst, byte(n)), s[:n]...)
}

func appendLong[S ~string | ~[]byte](dst []byte, s S) []byte {
	return append(be.AppendUint32(dst, uint32(len(s))), s...)
}
