"""Any text as ASCII LaTeX that compiles under every engine, with no package and the default fonts."""

import re
import unicodedata


def _table(pairs: str, template: str) -> dict[str, str]:
    """From words that are each a character and then its command."""
    return {word[0]: template % word[1:] for word in pairs.split()}


_MATHS = r"""
    α\alpha β\beta γ\gamma δ\delta ε\varepsilon ζ\zeta η\eta θ\theta ι\iota κ\kappa λ\lambda μ\mu ν\nu ξ\xi οo
    π\pi ρ\rho ς\varsigma σ\sigma τ\tau υ\upsilon φ\varphi χ\chi ψ\psi ω\omega
    Γ\Gamma Δ\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Υ\Upsilon Φ\Phi Ψ\Psi Ω\Omega ∆\Delta
    ≥\geq ≤\leq ⩾\geq ⩽\leq ≧\geq ≦\leq ≠\neq ≈\approx ≡\equiv ∼\sim ≪\ll ≫\gg ±\pm −- ×\times ÷\div ·\cdot
    ⁄/ ∞\infty √\surd ∂\partial ∑\Sigma ∈\in ∩\cap ∪\cup ¬\neg °^\circ ′' •\bullet
    →\rightarrow ←\leftarrow ↑\uparrow ↓\downarrow ↔\leftrightarrow
"""
_TEXT = r"""
    \textbackslash ~textasciitilde ^textasciicircum <textless >textgreater |textbar
    ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi –textendash —textemdash ¡textexclamdown ¿textquestiondown
    ‘textquoteleft ’textquoteright “textquotedblleft ”textquotedblright
    £pounds €texteuro ¥textyen ¢textcent §S ¶P †dag ‡ddag ©copyright ®textregistered ‰textperthousand
    ¼textonequarter ½textonehalf ¾textthreequarters
"""
_COMMANDS = (
    {character: "\\" + character for character in "#$%&_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\`{}", '"': r"\texttt{\char34}", "‐": "-"}
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))
    | _table(_MATHS, r"\ensuremath{%s}")
    | _table(_TEXT, r"\%s{}")
)
_COMBINING_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327"
_ACCENTS = dict(zip(_COMBINING_MARKS, "`'^~=u.\"rHvdc", strict=True))
_SHIFTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


def for_latex(text: str) -> str:
    """Text that LaTeX prints as it stands. Where pdfTeX has no glyph, it prints the code point."""
    spelt = "".join(map(_spelt, unicodedata.normalize("NFC", text)))
    return re.sub("-(?=-)", "-{}", spelt)  # Two hyphens would join into a dash.


def _spelt(character: str) -> str:
    if character in _COMMANDS or character.isascii():
        return _COMMANDS.get(character, character)
    kind, *codes = unicodedata.decomposition(character).split() or [""]
    parts = [chr(int(code, 16)) for code in codes]
    if kind.startswith("<"):  # Another form of some characters: a ligature, a superscript, a wide letter.
        plain = "".join(map(_spelt, parts))
        return f"{_SHIFTS[kind]}{{{plain}}}" if kind in _SHIFTS else plain
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if marks and (letter.isascii() or letter in _COMMANDS) and all(mark in _ACCENTS for mark in marks):
        accents = "".join("\\" + _ACCENTS[mark] + "{" for mark in reversed(marks))
        return accents + _spelt(letter) + "}" * len(marks)
    # Only XeTeX and LuaTeX define \Umathchar, and they take the glyph from the document's font.
    return rf"{{\ifdefined\Umathchar\symbol{{{ord(character)}}}\else[U+{ord(character):04X}]\fi}}"
