import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useAction } from "../api/hooks.js";
import { Failure } from "./states.js";

export interface Closable {
  onClose: () => void;
}

interface Props extends Closable {
  title: string;
  children: ComponentChildren;
}

/** The browser's own modal dialog, which holds the focus, closes at Escape and gives the focus back. */
export function Dialog({ title, onClose, children }: Props): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    element?.addEventListener("close", onClose);
    return () => {
      element?.removeEventListener("close", onClose);
      element?.close();
    };
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id}>
      <h2 id={id}>{title}</h2>
      {children}
    </dialog>
  );
}

interface FormProps extends Props {
  submit: string;
  isDangerous?: boolean;
  isDisabled?: boolean;
  /** Otherwise it closes when `onSubmit` succeeds. */
  staysOpen?: boolean;
  /** If it fails, the dialog shows why and keeps what was typed. */
  onSubmit: (form: FormData) => Promise<unknown>;
}

export function FormDialog(props: FormProps): JSX.Element {
  const { title, submit, isDangerous, isDisabled, staysOpen, onSubmit, onClose, children } = props;
  const { run, isBusy, error } = useAction();
  return (
    <Dialog title={title} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          const form = new FormData(event.currentTarget);
          run(() => onSubmit(form).then(() => staysOpen || onClose()));
        }}
      >
        {children}
        <Failure error={error} />
        <div class="actions">
          <button type="button" onClick={onClose}>
            Cancel
          </button>
          <button class={isDangerous ? "danger" : "primary"} disabled={isDisabled} aria-busy={isBusy}>
            {submit}
          </button>
        </div>
      </form>
    </Dialog>
  );
}

interface ButtonProps {
  label: string;
  /** For a screen reader, where a list has many buttons with one label. */
  subject?: string;
  class?: string;
  children: (onClose: () => void) => ComponentChildren;
}

/** A button that opens a dialog. */
export function DialogButton({ label, subject, class: style, children }: ButtonProps): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button class={style} aria-label={subject && `${label}: ${subject}`} onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && children(() => setOpen(false))}
    </>
  );
}
