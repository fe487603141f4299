// allauth reports a failed passkey only to the console.
document.addEventListener("allauth.error", (event) => {
  event.preventDefault();
  const { name, message } = event.detail.exception;
  const reasons = {
    NotAllowedError: `It was cancelled or timed out, or this device has no passkey for ${location.hostname}.`,
    InvalidStateError: "This device already holds one of your passkeys.",
  };
  const note = document.getElementById("passkey-error");
  note.textContent = `The passkey did not work. ${reasons[name] ?? message}`;
  note.hidden = false;
});

// Enter in the name field would send the form before the browser has made a passkey.
document.addEventListener("submit", (event) => {
  const button = event.target.querySelector("#passkey");
  if (button) {
    event.preventDefault();
    button.click();
  }
});
