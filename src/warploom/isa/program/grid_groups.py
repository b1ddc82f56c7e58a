"""The device runtime's calls for a whole grid, which Numba and early cooperative groups use, in PTX."""

_HANDLE = """(.param .b64 result) NAME(.param .b32 scope)
{
    .reg .b32 %low, %high;
    .reg .b64 %workspace;
    mov.u32 %high, %envreg1;
    mov.u32 %low, %envreg2;
    mov.b64 %workspace, {%low, %high};
    st.param.b64 [result], %workspace;
    ret;
}"""

# The last block to arrive starts the next round, which all wait for. With flag 1, one thread calls for its block.
_SYNCHRONISE = """(.param .b32 result) NAME(.param .b64 handle, .param .b32 flags)
{
    .reg .pred %alone, %other, %is_last, %early, %invalid;
    .reg .b32 %x, %y, %z, %last, %round;
    .reg .b64 %workspace;
    ld.param.b64 %workspace, [handle];
    setp.eq.b64 %invalid, %workspace, 0;
    @%invalid bra done;
    ld.param.b32 %x, [flags];
    and.b32 %x, %x, 1;
    setp.ne.b32 %alone, %x, 0;
    @%alone bra arrive;
    barrier.sync 0;
    mov.u32 %x, %tid.x;
    mov.u32 %y, %tid.y;
    mov.u32 %z, %tid.z;
    lop3.b32 %x, %x, %y, %z, 0xFE;
    setp.ne.b32 %other, %x, 0;
    @%other bra leave;
arrive:
    mov.u32 %x, %nctaid.x;
    mov.u32 %y, %nctaid.y;
    mov.u32 %z, %nctaid.z;
    mul.lo.u32 %y, %y, %z;
    mad.lo.s32 %last, %x, %y, -1;
    ld.relaxed.gpu.u32 %round, [%workspace+12];
    atom.inc.acq_rel.gpu.u32 %x, [%workspace+8], %last;
    setp.eq.u32 %is_last, %x, %last;
    @%is_last red.add.release.gpu.u32 [%workspace+12], 1;
wait:
    ld.acquire.gpu.u32 %x, [%workspace+12];
    setp.eq.u32 %early, %x, %round;
    @%early bra wait;
    @%alone bra done;
leave:
    barrier.sync 0;
done:
    selp.b32 %x, 999, 0, %invalid;
    st.param.b32 [result], %x;
    ret;
}"""

# PTX calls the first names. Machine code is linked with NVIDIA's versions of them, which call the driver's.
DEFINITIONS = {
    name: f"\n.visible .func {text.replace('NAME', name)}\n"
    for text, names in (
        (_HANDLE, ("cudaCGGetIntrinsicHandle", "__cuda_syscall_CGS_get_intrinsic_handle")),
        (_SYNCHRONISE, ("cudaCGSynchronize", "cudaCGSynchronizeGrid", "__cuda_syscall_CGS_sync")),
    )
    for name in names
}
