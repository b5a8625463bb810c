"""The recursion: at each level look up an action, take it, and go on with what is left.

Time is linear whatever the plan and the input. A level that does not cut the problem to about 70%
is a bad split. After three, only Deterministic Select is used, whose levels always do. So the
sizes of its levels sum to 10/3 n at most, and their medians to 2/3 n. Samples are o(n), and all
other work is linear in a level's size.
"""

import numpy as np

from yielory.kernels.native.actions import (
    BRACKET_MARGIN,
    GROUP,
    QUICKSELECT_MARGIN,
    bracket_room,
    bracket_sample_size,
    count_ranks,
    count_ties,
    draw_sample,
    group_medians,
    heap_select,
    interpolate_pivots,
    pivot_ranks,
)
from yielory.kernels.native.compiler import Pointer, jitable
from yielory.kernels.native.passes import (
    DONE,
    GAVE_UP,
    NESTED,
    NO_MEMORY,
    OVERRUN,
    SAW_NAN,
    SPARSE,
    STOP_AT_NAN,
    TIES,
    count_present,
    filter_range,
    is_sorted,
)
from yielory.kernels.native.scalars import (
    free,
    greater,
    guard_broken,
    has_nans,
    highest_bit,
    lesser,
    malloc,
    on_stack,
    pointer_to,
    run_engine,
    set_guard,
    shift,
    ticks,
    type_max,
    type_min,
    width,
)
from yielory.kernels.native.simd import LARGEST_BATCH, batch_size
from yielory.kernels.plan import (
    BEHAVIOUR,
    BRACKET,
    BUCKETS,
    COUNTING,
    DETERMINISTIC,
    FALLBACK,
    GREEDY,
    HEAP,
    JOURNAL,
    JOURNAL_COLUMNS,
    JOURNAL_ROWS,
    JOURNALLED,
    QUICKSELECT,
    SIZE_BITS,
)

_MAX_BAD_SPLITS = 3
_STACK_ROOM = 2048
# Beyond its room a buffer has a batch that `append` may clobber, then the guard word.
_SLACK = LARGEST_BATCH + 8
_STACK_BUFFER = _STACK_ROOM + _SLACK


@jitable
def state_of(size: int, first: int, last: int, item_bytes: int) -> int:
    """The flat index of a state, as `plan.STATES` lays them out."""
    excess = greater(highest_bit(size) + 1 - SIZE_BITS, 0)
    distance = (lesser(first, size - 1 - last) >> excess) + 1
    size >>= excess
    row = 2 * highest_bit(size) + (2 * size >> highest_bit(size) & 1)
    column = 2 * highest_bit(distance) + (2 * distance >> highest_bit(distance) & 1)
    # The middle of a bucket's last size would have a state to itself, and hardly ever be trained.
    column = lesser(column, greater(row - 2, 0))
    return ((item_bytes >> 3) * BUCKETS + row) * BUCKETS + column  # type: ignore[no-any-return]


def run(
    engine: int,
    plan: int,
    source: Pointer,
    size: int,
    first: int,
    last: int,
    out: Pointer,
    flags: int,
) -> int:
    """Write the value at rank `first` to out[0] and, if `last` is the next rank, its to out[1].

    `engine` is this function's own address, and `plan` that of a `Plan`. NaN sorts last.
    """
    header = pointer_to(plan, np.int64)
    batch = batch_size(source)
    nested = flags & NESTED != 0
    # Plans that keep to the paper's actions, or to a single one, skip the check for sorted input.
    if size > batch and header[FALLBACK] == BRACKET and not nested:
        descending = source[0] > source[size - 1]
        if is_sorted(source, size, descending):
            out[0] = source[size - 1 - first if descending else first]
            out[last - first] = source[size - 1 - last if descending else last]
            return DONE
    choices = pointer_to(header[GREEDY if nested else BEHAVIOUR], np.uint8)
    timed = header[JOURNAL] != 0 and not nested
    whole, whole_size, whole_first, whole_last, whole_out = source, size, first, last, out
    nan_flag = flags & STOP_AT_NAN if has_nans(source) else 0

    # Levels alternate between two buffers, on the stack unless they need more room.
    target_stack, other_stack = on_stack(out, _STACK_BUFFER), on_stack(out, _STACK_BUFFER)
    pivots = on_stack(out, 2)
    target_heap = other_heap = bad_splits = 0
    low, high = type_min(source), type_max(source)
    status = DONE
    bounded = False  # all that is left lies between `low` and `high`, after a good split
    while size > 0 and status == DONE:
        began = ticks() if timed else 0
        state = state_of(size, first, last, width(source))
        action = np.int64(choices[state]) if bad_splits < _MAX_BAD_SPLITS else DETERMINISTIC
        if action == HEAP and bad_splits > 0:
            action = BRACKET if header[FALLBACK] == BRACKET else DETERMINISTIC
        if size <= GROUP or (size <= batch and action != HEAP and action != DETERMINISTIC):
            action = COUNTING
        elif action >= COUNTING:
            action = QUICKSELECT

        room, sampled, low_rank, high_rank = size, 0, 0, 0
        interpolated, expected = False, 0
        if bounded and action != COUNTING:
            low, high, expected = interpolate_pivots(source, size, first, low, high)
            interpolated = 2 * expected < size
        if interpolated:  # with less room than `size`, a miss gives up
            action, room = QUICKSELECT, lesser(size - 1, greater(4 * expected, _STACK_ROOM))
        elif action == HEAP:
            room = lesser(first, size - 1 - last) + 3
        elif action <= QUICKSELECT:
            sampled, margin = batch if size > 64 * batch else 16, QUICKSELECT_MARGIN
            if action == BRACKET:
                sampled, margin = bracket_sample_size(size), BRACKET_MARGIN + bad_splits
            low_rank, high_rank = pivot_ranks(size, first, sampled, margin)
            if action == BRACKET:
                room = greater(bracket_room(size, sampled, high_rank - low_rank), sampled)
        target = target_stack
        if room > _STACK_ROOM:
            target_heap = malloc((room + _SLACK) * width(source))
            if target_heap == 0:
                status = NO_MEMORY
                break
            target = pointer_to(target_heap, out)
        guard = shift(target, room + LARGEST_BATCH)
        set_guard(guard)

        left = 0
        mode = nan_flag
        if interpolated:
            mode = TIES | SPARSE if expected * batch * 4 < size else TIES
        elif action == HEAP:
            status = heap_select(source, size, first, last, target, out, nan_flag)
        elif action == DETERMINISTIC:
            groups = size // GROUP
            group_medians(source, groups, target)
            status = run_engine(
                engine, plan, target, groups, groups // 2, groups // 2, pivots, NESTED
            )
            # Keep the side where the rank probably is.
            low, high = (
                (type_min(source), pivots[0]) if 2 * first < size else (pivots[0], type_max(source))
            )
        else:
            sample = target
            if action == COUNTING:
                sample, sampled, low_rank, high_rank = source, size, first, last
            else:
                draw_sample(source, size, target, sampled, bad_splits)
            if action == BRACKET:
                low, high = type_min(source), type_max(source)
                if low_rank >= 0:
                    status = run_engine(
                        engine, plan, target, sampled, low_rank, low_rank, pivots, NESTED
                    )
                    low = pivots[0]
                if high_rank < sampled and status == DONE:
                    status = run_engine(
                        engine, plan, target, sampled, high_rank, high_rank, pivots, NESTED
                    )
                    high = pivots[0]
                ties, inside = count_ties(target, sampled, low, high)
                if inside * batch * 4 < sampled:
                    mode |= SPARSE
                ties -= inside // 8  # a few cannot hide the rank
            else:
                low, high, ties = count_ranks(sample, sampled, low_rank, high_rank)
            if ties > 2 or bad_splits > 0:
                mode |= TIES
            if action == COUNTING:
                out[0], out[last - first] = low, high
                if nan_flag and count_present(source, size) < size:
                    status = SAW_NAN

        if status == DONE and action != HEAP and action != COUNTING:
            missed = False
            while True:
                status, under, start, left, beyond = filter_range(
                    source, size, low, high, target, room, mode
                )
                # Ranks in [under, start) hold `low`, and those in [start + left, beyond) `high`.
                if not mode & TIES:
                    under = 0 if low == type_min(source) else start - 1
                    beyond = size if high == type_max(source) else start + left + (low != high)
                if status != DONE or missed or (under <= first and last < beyond):
                    break
                if room < size:
                    status = GAVE_UP
                    break
                low, high = (type_min(source), low) if first < under else (high, type_max(source))
                missed, mode = True, 0
            if status == DONE:
                if last >= start + left:
                    out[last - first] = high
                    last -= 1
                    if first >= start + left:
                        out[0] = high
                        last = first - 1
                if first < start:
                    out[0] = low
                    if last > first:
                        out = shift(out, 1)
                        out[0] = low
                    first += 1
                if first > last or last < start:
                    left = 0
                first -= start
                last -= start

        if guard_broken(guard):
            status = OVERRUN
        if status == GAVE_UP:
            status, left = DONE, size
        else:
            source, nan_flag = target, 0
            target_stack, other_stack = other_stack, target_stack
            target_heap, other_heap = other_heap, target_heap
        if target_heap != 0:
            free(target_heap)
            target_heap = 0
        if 10 * left > 7 * size:
            bad_splits += 1
        bounded = bool(action <= QUICKSELECT) & (bad_splits == 0)
        bounded &= (type_min(source) < low) & (high < type_max(source))
        if timed and status == DONE and header[JOURNALLED] < JOURNAL_ROWS:
            # An interpolated level was not chosen, so it counts as part of the level before it.
            header[JOURNALLED] -= interpolated
            row = shift(pointer_to(header[JOURNAL], np.int64), header[JOURNALLED] * JOURNAL_COLUMNS)
            if not interpolated:
                row[0], row[1], row[2], row[3] = state, size, action, 0
            row[3] += ticks() - began
            row[4], row[5] = state_of(left, first, last, width(source)) if left else 0, left
            header[JOURNALLED] += 1
        size = left
    if other_heap != 0:
        free(other_heap)

    # Up to here NaN was treated as infinity.
    if has_nans(whole) and flags == 0 and whole_out[whole_last - whole_first] == type_max(whole):
        present = count_present(whole, whole_size)
        if whole_last >= present:
            whole_out[whole_last - whole_first] = np.nan
        if whole_first >= present:
            whole_out[0] = np.nan
    return status
