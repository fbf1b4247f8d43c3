"""The operations of a graph, which are also the instructions of a tape, and the layout of an instruction."""

from enum import IntEnum, auto

from engine.kernels.lanes import LANES


class Op(IntEnum):
    # Element by element. An operand of size 1 stands for as many copies as are needed.
    ADD = 0
    SUBTRACT = auto()
    MULTIPLY = auto()
    MULTIPLY_ADD = auto()  # tape only
    MULTIPLY_OR_ZERO = auto()  # 0 if either factor is, even beside an infinity or a NaN
    DIVIDE = auto()
    POWER = auto()
    MAXIMUM = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    WHERE = auto()
    ABS = auto()
    SQRT = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    INV_LOGIT = auto()
    LOG_ADD_EXP = auto()
    LOG_GAMMA = auto()
    DIGAMMA = auto()
    # Element by element too, but not with vector instructions.
    FLOOR = auto()
    SIN = auto()
    COS = auto()
    ATAN = auto()
    LOG_NORMAL_CDF = auto()
    LOG_GAMMA_CDF = auto()  # (shape, x)
    LOG_GAMMA_SURVIVAL = auto()
    LOG_BETA_CDF = auto()  # (alpha, beta, x)
    # Stream their result, and read all of their first operand.
    GATHER = auto()  # (source, positions)
    MATRIX_VECTOR = auto()  # (vector, constant matrix); on a tape, a third operand is added to the product
    # Stream their operands, and add up a result.
    SUM = auto()
    DOT = auto()
    SUM_LOG = auto()
    SUM_LOG_ADD_EXP = auto()  # (a, b, inv_logit(a - b)): the gradient needs the third anyway, and it saves the exp
    SCATTER = auto()  # (values, positions): the transpose of GATHER
    VECTOR_MATRIX = auto()  # the transpose of MATRIX_VECTOR
    # Need all of their operands at once.
    CUMULATIVE_SUM = auto()
    CONCATENATE = auto()  # on a tape, one instruction copies one piece
    # Leaves.
    CONSTANT = auto()
    POSITIONS = auto()  # a constant of integers
    MATRIX = auto()  # a constant of shape (columns, padded rows)
    INPUT = auto()


# An instruction is a row of int64: these four words, then three for the result and for each of three operands.
# COUNT is the elements that it streams; WIDTH and STRIDE give a matrix's columns, or the size of a scatter's result.
OPCODE, COUNT, WIDTH, STRIDE = range(4)
RESULT, FIRST, SECOND, THIRD = range(4, 16, 3)
INSTRUCTION_WORDS = 16
# STEP is 0 for a scalar, which is stored as eight copies, else 1. ADVANCE is the bytes that the address moves by
# for each element of earlier blocks: 0 for what is read whole, and for a temporary that holds one block.
ADDRESS, STEP, ADVANCE = range(3)

# A tape is a header, then loops, then a zero. A loop is (elements, block size, instructions), then their rows.
INTERPRETER, POSITION, VALUE, GRADIENT = range(4)
HEADER_WORDS = 4
LOOP_WORDS = 3

# Long vectors run through a loop's instructions this many elements at a time, so that temporaries stay in the
# first-level cache. At most 1,000 lanes-full, or the running products in SUM_LOG could overflow.
BLOCK = 64 * LANES

# How each eight positions of a GATHER or SCATTER lie: sorted and cyclic groups then move at vector speed.
SCATTERED, SAME, CONSECUTIVE = range(3)
