"""Turns a function's C statements into a table of numbers and a small loop that interprets it.

gcc's time grows with the number of statements, and a kernel has thousands. Most of them differ only
in their registers, constants and jump targets. So those operands go into the table, and gcc
compiles each remaining form of statement once, as one case of a switch.
"""

import re

SUSPEND = "SUSPEND;"
"""Stands in a statement, at most once, where the thread returns and is later resumed."""

LABEL = re.compile(r"(\w+):;")
OPERAND = re.compile(r"s->r\[(\d+)\]|\b(\d+)ull\b|\bgoto (\w+);")


def without_operands(statement):
    """The statement with its operands read from `pc`, and those operands. A label stays a name."""
    operands = []

    def replace(found):
        register, constant, label = found.groups()
        operands.append(label or int(register or constant))
        operand = f"pc[{len(operands)}]"
        if label:
            return f"{{ pc = program + {operand}; continue; }}"
        return f"s->r[{operand}]" if register else operand

    return OPERAND.sub(replace, statement), operands


def interpreter(statements):
    """C that runs the statements, of which the last must return. Labels are items of their own."""
    program, positions, opcodes, cases, resumes = [], {}, {}, [], []
    for statement in statements:
        if found := LABEL.fullmatch(statement):
            positions[found[1]] = len(program)
            continue
        form, operands = without_operands(statement)
        if form not in opcodes:
            opcode = opcodes[form] = len(opcodes)
            # t->resume is one past the statement's position, because 0 starts a thread.
            code = form.replace(SUSPEND, f"t->resume = pc - program + 1; return; resume{opcode}:;")
            cases.append(f"case {opcode}: {code} pc += {1 + len(operands)}; continue;")
            if SUSPEND in form:
                resumes.append(f"case {opcode}: goto resume{opcode};")
        program += [opcodes[form], *operands]
    numbers = (positions[x] if isinstance(x, str) else x for x in program)
    resume = f"if (t->resume) switch (*(pc += t->resume - 1)) {{ {' '.join(resumes)} }}"
    return "\n".join(
        [
            f"static const u64 program[] = {{{','.join(f'{n}u' for n in numbers)}}};",
            "const u64 *pc = program;",
            resume if resumes else "",
            "for (;;) switch (*pc) {",
            *cases,
            "default: __builtin_unreachable(); }",
        ]
    )
