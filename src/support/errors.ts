/** A failure that the user can mend. Its message names the cause and the remedy, and is shown without a stack trace. */
export class PretrainError extends Error {
  override name = 'PretrainError';
  readonly exitCode: number = 1;
}

/** A wrong call: an unknown flag, an impossible value, or a setting that may not change. */
export class UsageError extends PretrainError {
  override name = 'UsageError';
  override readonly exitCode: number = 2;
}

/** The work was stopped on request and its progress saved. The same call continues it. */
export class StoppedError extends PretrainError {
  override name = 'StoppedError';
  override readonly exitCode: number = 75;
}

/** A file that cannot be what it should be. Its message is the problem, and then the remedy for a file on its own. */
export class DamagedFileError extends PretrainError {
  constructor(
    readonly problem: string,
    remedy: string,
  ) {
    super(`${problem} ${remedy}`);
  }
}

type ErrorClass = abstract new (...args: never[]) => Error;

/** What `work` gives, or undefined if it fails with an error of this class. */
export function unless<T>(Expected: ErrorClass, work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    return ignoring(Expected)(error);
  }
}

/** The same for a promise's `catch`. */
export function ignoring(Expected: ErrorClass): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof Expected)) throw error;
  };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The system's name for a failure, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error ? String(error.code) : undefined;
}

const FILE_PROBLEMS: Record<string, string> = {
  ENOENT: 'it does not exist. Check the path.',
  ENOSPC: 'the disk is full. Free some space and run the same command again.',
  EDQUOT: 'the disk quota is used up. Free some space and run the same command again.',
  EFBIG: 'the file is larger than this disk or `ulimit -f` allows. Lift the limit and run the same command again.',
  EACCES: 'permission is denied. Check its owner and mode, or choose another place.',
  EPERM: 'permission is denied. Check its owner and mode, or choose another place.',
  EROFS: 'the disk is read-only. Choose another place.',
  EISDIR: 'it is a folder, and a file is needed.',
  ENOTDIR: 'a part of the path is a file, and a folder is needed.',
  ENAMETOOLONG: 'the name is longer than this disk allows. Choose a shorter one.',
  ELOOP: 'its links lead round in a circle. Mend them, or choose another place.',
  ENXIO: 'it is a socket or a missing device, and a file or a pipe is needed.',
  EPIPE: 'the program that was reading it has gone.',
  EMFILE: 'too many files are open. Raise `ulimit -n` and run the same command again.',
  EIO: 'the disk or its network failed. Check it, and run the same command again.',
  ESTALE: 'the network disk has lost track of it. Run the same command again.',
  EEXIST: 'a file is in the way. Move it, or choose another place.',
};

/** Restates a file system error for the user. Any other error comes back as it is. */
export function explainFileError(error: unknown, path?: string): unknown {
  const problem = FILE_PROBLEMS[codeOf(error) ?? ''];
  const where = path ?? (error instanceof Error && 'path' in error ? String(error.path) : 'a file');
  return problem ? new PretrainError(`Cannot use ${where}: ${problem}`, { cause: error }) : error;
}
