/* A function of an older libcudart or of cuRAND, which is one of the shim's 16-byte entry points under another name. */
.macro older_entry_point name, number
.globl \name
.type \name, @function
\name: endbr64
    mov warploom_entry_code@GOTPCREL(%rip), %rax
    add $\number * 16, %rax
    jmp *%rax
.size \name, . - \name
.endm
